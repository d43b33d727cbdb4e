"""Whole studies as fresh scripts, start-up and report included, and their first row's step alone on one thread."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from actlib.data import mnist
from actlib.data.feeds import SPLITS, Arrays
from actlib.experiments.catalogue import load_experiment

from . import workload as sizes
from .lines import Finding, Line, Timing
from .race import HAS_TORCH, NO_TORCH, Contender, Options, Ready, fastest, race, run_python
from .workload import PROOF_STEPS, Network, Trainee, Workload, side

TOLERANCE = 0.02  # In deviations of the predictions. Another activation moves them by 0.4 or more.
STACKED = 15
EPOCH_STEPS = 500  # Of MNIST.
SMALL_MLPS = [Network("mlp", name, (96, 48)) for name in ("relu", "elu", "gelu", "swish")]


def mlp(options: Options) -> Iterator[Finding]:
    workload, steps = small_workload(SMALL_MLPS, 5, 10, options.scaled(1000), options), options.scaled(1000)
    vmap = [Contender("PyTorch's vmap, a model", partial(_stacked, workload, steps))] if HAS_TORCH else []
    timings = _race(workload, steps, options, others=vmap)
    yield from _lines("compare, MLP", workload, steps, timings[:3], 2, most_gib=2)
    if vmap:
        yield Line("compare, MLP: a step", timings[0]["steps"].per(steps), timings[3]["steps"].per(steps * STACKED), 2)


def transformer(options: Options) -> Iterator[Finding]:
    networks, steps = [Network("transformer", name) for name in ("relu", "gelu")], options.scaled(40)
    workload = small_workload(networks, 2, 4, options.scaled(150), options)
    return _lines("compare, Transformer", workload, steps, _race(workload, steps, options), 1.25)


def cnn(options: Options) -> Iterator[Finding]:
    networks, steps = [Network("cnn", name) for name in ("relu", "gelu")], options.scaled(40)
    workload = small_workload(networks, 2, 4, options.scaled(150), options)
    return _lines("compare, CNN", workload, steps, _race(workload, steps, options), 1)


def table1(options: Options) -> Iterator[Finding]:
    networks = [Network("digits", "relu", list(map(int, row.split("-")))) for row in load_experiment("table1").rows]
    workload, steps = _digits(networks, options.scaled(EPOCH_STEPS // 5, 5), options), options.scaled(10)
    return _lines("Table I", workload, steps, _race(workload, steps, options, "table1"), 1.5, most_gib=2)


def table2(options: Options) -> Iterator[Finding]:
    networks = [Network("digits", row, (2048, 2048, 512)) for row in load_experiment("table2").rows]
    workload, steps = _digits(networks, options.scaled(EPOCH_STEPS, 5), options), options.scaled(10)
    alone = Contender("its matrix products alone", partial(_products, workload, steps))
    *timings, products = _race(workload, steps, options, "table2", [alone])
    yield from _lines("Table II", workload, steps, timings, 1.5, most_gib=2)
    yield Line("Table II: a step", timings[0]["steps"].per(steps), products["steps"].per(steps), 1 / 1.15)


def small_workload(networks: Sequence[Network], seeds: int, epochs: int, steps: int, options: Options) -> Workload:
    """On noise, whose labels are its own first values. An epoch has so many `steps`."""
    random, batch_size, arrays = np.random.default_rng(0), 32, dict[str, Any]()
    for split, batches in zip(SPLITS, (steps, steps // 8, steps // 8), strict=True):
        count = batch_size * max(batches, 2)
        if networks[0].kind == "transformer":
            x: np.ndarray = random.integers(sizes.VOCABULARY, size=(count, sizes.TOKENS), dtype="int32")
        else:
            shape = (sizes.SIDE, sizes.SIDE, 1) if networks[0].kind == "cnn" else (sizes.FEATURES,)
            x = random.standard_normal((count, *shape), "float32")
        arrays |= {f"x_{split}": x, f"y_{split}": x.reshape(count, -1)[:, : sizes.CLASSES].argmax(1)}
    np.savez(data := options.scratch / "data.npz", **arrays)
    return Workload(networks, seeds, epochs, batch_size, data)


def _digits(networks: Sequence[Network], steps: int, options: Options) -> Workload:
    """Repeated digits, in MNIST's proportions."""
    digits = mnist.sample().splits["train"]
    train, test = (digits[np.arange(count * steps) % len(digits)] for count in (120, 20))
    np.savez(data := options.scratch / "digits.npz", x_train=train.x, y_train=train.y, x_test=test.x, y_test=test.y)
    return Workload(networks, 1, 1, 100, data)


def _race(
    workload: Workload, steps: int, options: Options, table: str = "", others: Sequence[Contender] = ()
) -> list[dict[str, Timing]]:
    (pickled := options.scratch / "workload.pickle").write_bytes(pickle.dumps(workload))
    if table:
        command = ["actlib", "run", table, "--data", workload.data, "--epochs", workload.epochs]
    else:
        command = [f"{__package__}.with_actlib", pickled]
    # Our command starts in the user's plain environment, and sets up its workers' by itself.
    whole = partial(run_python, "-m", *command, env=dict(os.environ))
    contenders = [Contender("actlib", partial(_ours, workload, steps, whole))]
    contenders += [Contender("stock Keras", partial(_baseline, "keras", workload, steps, pickled))]
    if HAS_TORCH:
        contenders += [Contender("PyTorch", partial(_baseline, "torch", workload, steps, pickled))]
    return race([*contenders, *others], options, TOLERANCE)


def _lines(
    title: str,
    workload: Workload,
    steps: int,
    timings: list[dict[str, Timing]],
    least: float,
    most_gib: int | None = None,
) -> Iterator[Finding]:
    ours, *baselines = timings
    size = f"{len(workload.networks) * workload.seeds} runs of {_steps_of_a_run(workload):,} steps"
    for baseline in baselines:
        yield Line(f"{title}: {size}", ours["whole"], baseline["whole"], least, most_gib=most_gib)
    for baseline in baselines:
        yield Line(f"{title}: a step", ours["steps"].per(steps), baseline["steps"].per(steps))
    if not HAS_TORCH:
        yield NO_TORCH


def _steps_of_a_run(workload: Workload) -> int:
    return workload.epochs * workload.splits()[0].steps(workload.batch_size)


def _ours(workload: Workload, steps: int, whole: Callable[[], None]) -> Ready:
    (library := side("actlib")).use_one_thread()
    proof = _proof(workload, library.trainee)
    epoch = library.trainee(workload.networks[0], _batches(workload, steps), workload.batch_size).epoch
    epoch()
    return Ready({"whole": whole, "steps": epoch}, proof, command="whole")


def _baseline(name: str, workload: Workload, steps: int, pickled: Path) -> Ready:
    (library := side(name)).use_one_thread()
    # First, so that no variant is charged with loading the library.
    proof = _proof(workload, partial(library.trainee, variant=next(iter(library.VARIANTS))))
    start = workload.networks[0], _batches(workload, steps), workload.batch_size
    epochs = {variant: library.trainee(*start, variant).epoch for variant in library.VARIANTS}
    variant = fastest(epochs, _steps_of_a_run(workload) / steps)
    whole = partial(run_python, "-m", sizes.__name__, name, variant, pickled)
    once_compiled = fastest(epochs, 2)
    label = variant if once_compiled == variant else f"{variant} for whole runs, {once_compiled} for a step"
    return Ready({"whole": whole, "steps": epochs[once_compiled]}, proof, label, command="whole")


def _stacked(workload: Workload, steps: int) -> Ready:
    (library := side("torch")).use_one_thread()
    trainee = partial(library.stacked_trainee, count=STACKED)
    epoch = trainee(workload.networks[0], _batches(workload, steps), workload.batch_size).epoch
    return Ready({"steps": epoch}, _proof(workload, trainee), f"{STACKED} models")


def _products(workload: Workload, steps: int) -> Ready:
    import tensorflow as tf

    side("keras").use_one_thread()
    pairs, size = [], workload.batch_size
    for index, (inputs, outputs) in enumerate(pairwise([784, *workload.networks[0].widths, 10])):
        x, kernel, upstream = sizes.same_weights([(size, inputs), (inputs, outputs), (size, outputs)])
        pairs += [(x, kernel), (x.T, upstream)]
        if index:  # Nothing needs the pixels' gradient.
            pairs += [(upstream, kernel.T)]
    tensors = tf.nest.map_structure(tf.constant, pairs)

    def multiply(operands: list) -> None:
        for left, right in operands * steps:
            left @ right

    variants = {"NumPy": partial(multiply, pairs), "TensorFlow": partial(multiply, tensors)}
    variant = fastest(variants, 100)
    return Ready({"steps": variants[variant]}, variant=variant)


def _batches(workload: Workload, count: int) -> Arrays:
    train = workload.splits()[0]
    return train[np.arange(count * workload.batch_size) % len(train)]


def _proof(workload: Workload, trainee: Callable[..., Trainee]) -> list[np.ndarray]:
    """What each activation's network predicts after some steps from the same weights."""
    train, proof = _batches(workload, PROOF_STEPS), []
    if workload.networks[0].kind == "transformer":
        # Keras's Adam squares a repeated token's gradients before it sums them, and PyTorch's after. So none repeats.
        tokens = np.concatenate([np.random.default_rng(k).permutation(sizes.VOCABULARY) for k in range(PROOF_STEPS)])
        train.x[train.order((0, 0))] = tokens.reshape(train.x.shape)
    for network in {network.activation: network for network in workload.networks}.values():
        narrow = Network(network.kind, network.activation, [min(width, 96) for width in network.widths])
        trained = trainee(narrow, train, workload.batch_size)
        trained.epoch()
        predicted = np.asarray(trained.probabilities(train.x[:32]))
        # So early, a network predicts nearly the same for every example. Only the differences tell much.
        proof.append((predicted - predicted.mean(0)) / predicted.std(0).mean())
    return proof
