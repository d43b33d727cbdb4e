"""The MLP's training steps at sizes other than the paper's: one run on all cores, once compiled."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from actlib.data.feeds import Arrays
from actlib.settings import Training
from actlib.workers.pool import WORKER_ENVIRONMENT

from .mlp import proof_weights, tuned_learner
from .race import HAS_TORCH, Contender, Line, Options, Turns, race

# Hidden widths, batch size and steps.
SIZES = [([2048, 2048, 512], 32, 60), ([2048, 2048, 512], 512, 15), ([3000, 700], 100, 60), ([300, 100], 64, 600)]


def steps(options: Options) -> Iterator[Line]:
    sides = [Contender("actlib", "float32", partial(_set_up, None, options), WORKER_ENVIRONMENT)]
    baselines = [("stock Keras", "stock_mlp"), *[("PyTorch", "torch_mlp")] * HAS_TORCH]
    sides += [Contender(name, "float32", partial(_set_up, module, options)) for name, module in baselines]
    ours, *others = race(sides, options.repeats, 1e-3)
    yield from (Line(work, ours[work], other[work], None) for work in ours for other in others)


def _set_up(baseline: str | None, options: Options) -> tuple[Any, Turns]:
    random, proof, turns = np.random.default_rng(0), [], {}
    for widths, batch, count in SIZES:
        size = batch * options.scaled(count)
        digits = Arrays(random.integers(256, size=(size, 28, 28), dtype="uint8"), random.integers(10, size=size))
        if baseline:
            script = import_module(f"actlib.experiments.bench.{baseline}")
            proof.append(script.losses("relu", widths, proof_weights(widths), digits[:100], 1, "float32"))
            epoch = script.epoch(widths, digits, batch)
        else:
            proof.append(list(tuned_learner("relu", widths, digits[:100], Training()).train(0)))
            epoch = _epoch(widths, digits, batch)
        epoch()
        turns[f"MLP {'-'.join(map(str, widths))}, batches of {batch}"] = epoch
    return proof, turns


def _epoch(widths: Sequence[int], digits: Arrays, batch: int) -> Any:
    learner = tuned_learner("relu", widths, digits, Training(batch_size=batch))
    return lambda: list(learner.train(0))
