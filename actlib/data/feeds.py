"""What a split of a data set offers to training."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

SPLITS = ("train", "eva", "test")

Batch = tuple[Any, Any]
Turn = tuple[int, int]
"""A seed and an epoch, which together decide a shuffle."""


class Feed(Protocol):
    def __len__(self) -> int:
        """The number of examples."""

    def steps(self, batch_size: int) -> int:
        """The number of batches."""

    def batches(self, batch_size: int, turn: Turn | None = None) -> Iterator[Batch]:
        """Every example once, as (inputs, targets): shuffled for the `turn`, or in a fixed order without it."""

    def judged(self, targets: np.ndarray, outputs: np.ndarray) -> Batch:
        """The targets and outputs to score, from those of the examples in their fixed order."""


@dataclass(frozen=True)
class Arrays:
    """Examples in memory. `x` is an array, or a tuple or dict of them for a model with several inputs."""

    x: Any
    y: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, chosen: Any) -> "Arrays":
        if isinstance(self.x, dict):
            return Arrays({name: part[chosen] for name, part in self.x.items()}, self.y[chosen])
        if isinstance(self.x, tuple):
            return Arrays(tuple(part[chosen] for part in self.x), self.y[chosen])
        return Arrays(self.x[chosen], self.y[chosen])

    def steps(self, batch_size: int) -> int:
        return -(-len(self) // batch_size)

    def batches(self, batch_size: int, turn: Turn | None = None) -> Iterator[Batch]:
        order = np.random.default_rng(turn).permutation(len(self)) if turn else np.arange(len(self))
        for start in range(0, len(self), batch_size):
            batch = self[order[start : start + batch_size]]
            yield batch.x, batch.y

    def judged(self, targets: np.ndarray, outputs: np.ndarray) -> Batch:
        return targets, outputs
