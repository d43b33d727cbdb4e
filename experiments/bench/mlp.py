"""Tables I and II as whole commands, start-up and report included, for one epoch on data of MNIST's size."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from actlib.data import mnist
from actlib.data.feeds import Arrays
from actlib.experiments.catalogue import load_experiment
from actlib.settings import Training

from .race import HAS_TORCH, Contender, Line, Options, Turns, race, run_python

PROOF_WIDTHS = [64, 32]
PROOF_STEPS = 8


def table1(options: Options) -> Iterator[Line]:
    return _table("table1", "Table I", [f"{widths}+relu" for widths in load_experiment("table1").rows], options)


def table2(options: Options) -> Iterator[Line]:
    return _table("table2", "Table II", [f"2048-2048-512+{name}" for name in load_experiment("table2").rows], options)


def _table(name: str, title: str, rows: list[str], options: Options) -> Iterator[Line]:
    digits, data = mnist.sample().splits["train"], options.scratch / "digits.npz"
    train, test = (digits[np.arange(options.scaled(count, 600)) % len(digits)] for count in (60_000, 10_000))
    np.savez(data, x_train=train.x, y_train=train.y, x_test=test.x, y_test=test.y)

    precisions, activations = ("float32", "bfloat16"), sorted({row.partition("+")[2] for row in rows})
    contenders = [
        Contender("stock Keras", "float32", partial(_baseline, "stock_mlp", data, rows, activations, "float32"))
    ]
    contenders += [Contender("actlib", p, partial(_ours, name, data, activations, p)) for p in precisions]
    if HAS_TORCH:
        contenders += [
            Contender("PyTorch", p, partial(_baseline, "torch_mlp", data, rows, activations, p)) for p in precisions
        ]
    stock, *others = (timings["table"] for timings in race(contenders, options.repeats, 1e-3))
    yield from (Line(title, ours, stock, least, 2) for ours, least in zip(others, (2, 3), strict=False))
    yield from (Line(title, ours, torch, 1.25) for ours, torch in zip(others, others[2:], strict=False))


def proof_weights(widths: Sequence[int]) -> list[np.ndarray]:
    """Starting weights from which every contender must get the same losses, step after step."""
    random = np.random.default_rng(0)
    shapes = [shape for pair in pairwise([784, *widths, 10]) for shape in (pair, pair[1:])]
    return [random.uniform(-0.1, 0.1, shape).astype("float32") for shape in shapes]


def tuned_learner(activation: str, widths: Sequence[int], digits: Arrays, settings: Training) -> Any:
    from actlib.activations import maker
    from actlib.models.mlp import mlp
    from actlib.training.precision import use_precision
    from actlib.training.supervised import Objective, Supervised

    use_precision(settings.precision)
    model = mlp(maker(activation), widths)
    model.set_weights(proof_weights(widths))
    learner = Supervised(model, Objective.of_classifier(1e-3, 1e-4), {"train": digits, "eva": digits}, settings, 0)
    learner.begin(0)
    return learner


def _proof_batch(data: Path) -> Arrays:
    return mnist.load(data).splits["eva"][:100]


def _ours(name: str, data: Path, activations: Sequence[str], precision: Any) -> tuple[Any, Turns]:
    batch, losses = _proof_batch(data), []
    for activation in activations:
        learner = tuned_learner(activation, PROOF_WIDTHS, batch, Training(precision=precision))
        losses.append([loss for epoch in range(PROOF_STEPS) for loss in learner.train(epoch)])
    command = ["-m", "actlib", "run", name, "--data", data, "--epochs", 1, "--precision", precision]
    return losses, {"table": lambda: run_python(*command, "--out", tempfile.mkdtemp(dir=data.parent))}


def _baseline(
    module: str, data: Path, rows: list[str], activations: Sequence[str], precision: str
) -> tuple[Any, Turns]:
    script = import_module(f"actlib.experiments.bench.{module}")
    start = PROOF_WIDTHS, proof_weights(PROOF_WIDTHS), _proof_batch(data)
    losses = [script.losses(activation, *start, PROOF_STEPS, precision) for activation in activations]
    return losses, {"table": partial(run_python, "-m", script.__name__, data, precision, *rows)}
