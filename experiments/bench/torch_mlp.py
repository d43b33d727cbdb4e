"""The MLP tables as a PyTorch user would write them, with fused Adam. As a script: DATA PRECISION ROW..."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
from torch.nn import functional

from actlib.data import mnist
from actlib.data.feeds import Arrays

torch.set_flush_denormal(True)  # As TensorFlow does. L2 drives the weights of dead units towards them.

FUNCTIONS: dict[str, Callable] = {
    "relu": functional.relu,
    "elu": functional.elu,
    "selu": functional.selu,
    "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "isrlu": lambda x: torch.where(x >= 0, x, x * torch.rsqrt(1 + x * x)),
}


class Mlp(torch.nn.Module):
    def __init__(self, activation: str, widths: Sequence[int], precision: str) -> None:
        super().__init__()
        self.function, self.is_mixed = FUNCTIONS[activation], precision == "bfloat16"
        self.stack = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in pairwise([784, *widths, 10]))
        for parameter in self.parameters():
            torch.nn.init.uniform_(parameter, -0.1, 0.1)
        self.optimizer = torch.optim.Adam(self.parameters(), 1e-3, eps=1e-7, weight_decay=1e-4, fused=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", enabled=self.is_mixed):
            for layer in self.stack[:-1]:
                x = self.function(layer(x))
            return self.stack[-1](x).float()

    def step(self, x: torch.Tensor, y: torch.Tensor) -> float:
        self.optimizer.zero_grad()
        (loss := functional.cross_entropy(self(x), y)).backward()
        self.optimizer.step()
        return loss.item()

    def fit(self, x: torch.Tensor, y: torch.Tensor, batch: int) -> None:
        for chosen in torch.randperm(len(y)).split(batch):
            self.step(x[chosen], y[chosen])


def flat(split: Arrays) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor(split.x).flatten(1) / 255, torch.tensor(split.y).long()


def losses(activation: str, widths: Sequence[int], weights: list, batch: Arrays, steps: int, precision: str) -> list:
    model = Mlp(activation, widths, precision)
    for parameter, weight in zip(model.parameters(), weights, strict=True):
        parameter.data.copy_(torch.tensor(weight.T))
    return [model.step(*flat(batch)) for _ in range(steps)]


def epoch(widths: Sequence[int], digits: Arrays, batch: int) -> Callable[[], object]:
    return partial(Mlp("relu", widths, "float32").fit, *flat(digits), batch)


def main(data: str, precision: str, *rows: str) -> None:
    (x, y), *held_out = map(flat, mnist.load(Path(data)).splits.values())
    for row in rows:
        widths, activation = row.split("+")
        model = Mlp(activation, [int(width) for width in widths.split("-")], precision)
        model.fit(x, y, 100)
        for images, labels in held_out:
            with torch.no_grad():
                print(row, (torch.cat([model(part) for part in images.split(400)]).argmax(1) == labels).float().mean())
        torch.save(model.state_dict(), Path(data).with_name("torch.pt"))


if __name__ == "__main__":
    main(*sys.argv[1:])
