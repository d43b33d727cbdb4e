"""A workload as a PyTorch user who wants speed would write it."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from actlib.data.feeds import Arrays

from . import workload as sizes
from .workload import PROOF_STEPS, SCORED_AT_ONCE, WIDTH, Network, Trainee, Workload, in_our_order, same_weights

VARIANTS = ["fused Adam"]
EPSILON = 1e-7

type Function = Callable[[Tensor], Tensor]
FUNCTIONS: dict[str, Function] = {
    "relu": functional.relu,
    "elu": functional.elu,
    "selu": functional.selu,
    "swish": functional.silu,
    "gelu": partial(functional.gelu, approximate="tanh"),
    "isrlu": lambda x: x * torch.rsqrt(1 + x.clamp(max=0).square()),
}


class Mlp(nn.Module):
    def __init__(self, function: Function, widths: Sequence[int]) -> None:
        super().__init__()
        self.function = function
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths[:-1]))
        self.output = nn.Linear(widths[-2], widths[-1])

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = self.function(layer(x))
        return self.output(x)


class PapersMlp(Mlp):
    def __init__(self, function: Function, widths: Sequence[int]) -> None:
        super().__init__(function, [784, *widths, 10])
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -sizes.INIT_SCALE, sizes.INIT_SCALE)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(1) / 255)


class Cnn(nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function
        self.convolutions = nn.ModuleList(nn.Conv2d(*pair, 3) for pair in pairwise([1, *sizes.FILTERS]))
        self.output = nn.Linear(5 * 5 * sizes.FILTERS[-1], sizes.CLASSES)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 3, 1, 2)
        for convolution in self.convolutions:
            x = functional.max_pool2d(self.function(convolution(x)), 2)
        return self.output(x.permute(0, 2, 3, 1).flatten(1))


class Block(nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.first_norm = nn.LayerNorm(WIDTH, 1e-3)
        self.feed_forward = Mlp(function, [WIDTH, 2 * WIDTH, WIDTH])
        self.second_norm = nn.LayerNorm(WIDTH, 1e-3)

    def forward(self, x: Tensor) -> Tensor:
        heads = [part(x).unflatten(2, (sizes.HEADS, -1)).transpose(1, 2) for part in (self.query, self.key, self.value)]
        attended = functional.scaled_dot_product_attention(heads[0], heads[1], heads[2])
        x = self.first_norm(x + self.output(attended.transpose(1, 2).flatten(2)))
        return self.second_norm(x + self.feed_forward(x))


class Transformer(nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.VOCABULARY, WIDTH)
        self.blocks = nn.Sequential(*(Block(function) for _ in range(sizes.BLOCKS)))
        self.output = nn.Linear(WIDTH, sizes.CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.blocks(self.embedding(x)).mean(1))


def use_one_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # As TensorFlow does. L2 drives the weights of dead units towards them.


def trainee(network: Network, train: Arrays, batch_size: int, variant: str) -> Trainee:
    model = _with_same_weights(_model(network))
    return _trainee(model, _adam(model.parameters(), network), in_our_order(train), batch_size)


def stacked_trainee(network: Network, train: Arrays, batch_size: int, count: int) -> Trainee:
    """So many models at once, by `vmap`. They share their batches, and the first one answers."""
    model = _with_same_weights(_model(network))
    stacked, _ = torch.func.stack_module_state([model] * count)
    each = torch.vmap(partial(torch.func.functional_call, model), (0, None), out_dims=2)
    train = in_our_order(Arrays(train.x, np.repeat(train.y[:, None], count, 1)))
    # The loss is the mean over the models. Adam's steps do not depend on its scale.
    trainee = _trainee(partial(each, stacked), _adam(stacked.values(), network), train, batch_size)
    return Trainee(trainee.epoch, lambda x: trainee.probabilities(x)[..., 0])


def run(workload: Workload, network: Network, seed: int, variant: str) -> float:
    torch.manual_seed(seed)
    model, (train, eva, test) = _model(network), map(_tensors, workload.splits())
    optimizer, best, best_weights = _adam(model.parameters(), network), -1.0, {}
    for _ in range(workload.epochs):
        order = torch.randperm(len(train[1]))
        _epoch(model, optimizer, train[0][order], train[1][order], workload.batch_size)
        if (accuracy := _accuracy(model, *eva)) > best:
            best, best_weights = accuracy, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)
    torch.save(best_weights, f"{network.activation}-{network.widths}-{seed}.pt")
    return _accuracy(model, *test)


def _model(network: Network) -> nn.Module:
    function = FUNCTIONS[network.activation]
    match network.kind:
        case "mlp":
            return Mlp(function, [sizes.FEATURES, *network.widths, sizes.CLASSES])
        case "digits":
            return PapersMlp(function, network.widths)
        case "cnn":
            return Cnn(function)
        case "transformer":
            return Transformer(function)


def _with_same_weights(model: nn.Module) -> nn.Module:
    views = []  # In Keras's layout.
    for name, parameter in model.named_parameters():
        axes = {2: (1, 0), 4: (2, 3, 1, 0)}.get(parameter.ndim)
        views.append(parameter.data.permute(axes) if axes and "embedding" not in name else parameter.data)
    for view, weight in zip(views, same_weights([view.shape for view in views]), strict=True):
        view.copy_(torch.tensor(weight))
    return model


def _adam(parameters: Iterable[Tensor], network: Network) -> torch.optim.Adam:
    l2 = sizes.L2 if network.kind == "digits" else 0
    return torch.optim.Adam(parameters, 1e-3, eps=EPSILON, weight_decay=l2, fused=True)


def _trainee(model: Function, optimizer: torch.optim.Adam, train: Arrays, batch_size: int) -> Trainee:
    steps = iter(range(1, PROOF_STEPS + 1))

    # Keras adds epsilon before the correction of the bias, and PyTorch after. The proof's steps make up for that.
    def match_epsilon(*_: object) -> None:
        step = next(steps, None)
        optimizer.param_groups[0]["eps"] = EPSILON / (1 - 0.999**step) ** 0.5 if step else EPSILON

    optimizer.register_step_pre_hook(match_epsilon)
    epoch = partial(_epoch, model, optimizer, *_tensors(train), batch_size)
    return Trainee(epoch, lambda x: model(torch.tensor(x)).softmax(1).detach().numpy())


def _epoch(model: Function, optimizer: torch.optim.Adam, x: Tensor, y: Tensor, batch_size: int) -> None:
    for inputs, labels in zip(x.split(batch_size), y.split(batch_size), strict=True):
        optimizer.zero_grad()
        functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()


@torch.no_grad()
def _accuracy(model: nn.Module, x: Tensor, y: Tensor) -> float:
    return (torch.cat([model(part).argmax(1) for part in x.split(SCORED_AT_ONCE)]) == y).float().mean().item()


def _tensors(split: Arrays) -> tuple[Tensor, Tensor]:
    return torch.tensor(split.x), torch.tensor(split.y).long()
