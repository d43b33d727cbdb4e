"""A study that actlib, stock Keras and PyTorch can each carry out. As a script, it is the baselines' whole program."""

import math
import multiprocessing
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np

from actlib import hardware
from actlib.data import mnist
from actlib.data.feeds import SPLITS, Arrays

SCORED_AT_ONCE = 500
PROOF_STEPS = 8
# The small networks' sizes.
FEATURES, CLASSES = 27, 5
TOKENS, VOCABULARY, WIDTH, HEADS, BLOCKS = 32, 1024, 48, 4, 2
SIDE, FILTERS = 28, (16, 32)
# The papers' MLP.
INIT_SCALE, L2 = 0.1, 1e-4


@dataclass(frozen=True)
class Network:
    kind: Literal["mlp", "transformer", "cnn", "digits"]
    activation: str
    widths: Sequence[int] = ()


@dataclass(frozen=True)
class Workload:
    networks: Sequence[Network]
    seeds: int
    epochs: int
    batch_size: int
    data: Path

    def splits(self) -> list[Arrays]:
        if self.networks[0].kind == "digits":
            return list(mnist.load(self.data).splits.values())
        with np.load(self.data) as arrays:
            return [Arrays(arrays[f"x_{split}"], arrays[f"y_{split}"]) for split in SPLITS]


@dataclass(frozen=True)
class Trainee:
    """A network that starts from `same_weights`, and takes its batches in the same order on every side."""

    epoch: Callable[[], object]
    probabilities: Callable[[np.ndarray], Any]


def same_weights(shapes: Sequence[Sequence[int]]) -> list[np.ndarray]:
    """In Keras's layout. They depend on each shape's size alone, so a library may join or split its axes."""
    random = np.random.default_rng(0)
    return [(random.uniform(-1, 1, shape) * math.prod(shape) ** -0.25).astype("float32") for shape in shapes]


def in_our_order(train: Arrays) -> Arrays:
    return train[train.order((0, 0))]


def side(name: str) -> Any:
    """One of the modules `with_actlib`, `with_keras` and `with_torch`, each of which loads its library."""
    return import_module(f"actlib.experiments.bench.with_{name}")


def _use_one_thread(library: str) -> None:
    side(library).use_one_thread()


def _run(library: str, variant: str, workload: Workload, network: Network, seed: int) -> float:
    return side(library).run(workload, network, seed, variant)


def main(library: str, variant: str, pickled: str) -> None:
    workload = pickle.loads(Path(pickled).read_bytes())
    by_cost = sorted(workload.networks, key=lambda network: -math.prod(network.widths))
    runs = list(product(by_cost, range(workload.seeds)))
    with multiprocessing.get_context("spawn").Pool(
        min(hardware.cores(), len(runs)), _use_one_thread, [library]
    ) as pool:
        print(pool.starmap(partial(_run, library, variant, workload), runs, chunksize=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
