"""What a split of a data set offers to training."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

SPLITS = ("train", "eva", "test")

type Batch = tuple[Any, ...]
"""Inputs, targets and perhaps sample weights, as `Model.train_step` takes them."""
type Turn = tuple[int, int]
"""A seed and an epoch, which together decide a shuffle."""


class Feed(Protocol):
    def __len__(self) -> int:
        """The number of examples."""

    def steps(self, batch_size: int) -> int:
        """The number of batches."""

    def batches(self, batch_size: int, turn: Turn | None = None) -> Iterator[Batch]:
        """Shuffled for the `turn`, or in a fixed order without it. The first `steps` have every example once."""


@dataclass(frozen=True)
class Arrays:
    """Examples in memory. Each part is an array or, for several inputs or outputs, a tuple or dict of them."""

    x: Any
    y: Any
    weights: Any = None

    @property
    def parts(self) -> Batch:
        return (self.x, self.y) if self.weights is None else (self.x, self.y, self.weights)

    def __len__(self) -> int:
        return len(leaves(self.y)[0])

    def __getitem__(self, chosen: Any) -> Arrays:
        return Arrays(*mapped(lambda array: array[chosen], self.parts))

    def steps(self, batch_size: int) -> int:
        return -(-len(self) // batch_size)

    def order(self, turn: Turn) -> np.ndarray:
        return np.random.default_rng(turn).permutation(len(self))

    def batches(self, batch_size: int, turn: Turn | None = None) -> Iterator[Batch]:
        order = self.order(turn) if turn else None
        for start in range(0, len(self), batch_size):
            span = slice(start, start + batch_size)
            yield self[span if order is None else order[span]].parts


# `tf.nest` does the same, but the commands check their data before any process has loaded TensorFlow.
def leaves(part: Any) -> list[np.ndarray]:
    if isinstance(part, dict):
        part = tuple(part[key] for key in sorted(part))
    return [leaf for item in part for leaf in leaves(item)] if isinstance(part, tuple) else [part]


def mapped(function: Callable[[Any], Any], part: Any) -> Any:
    if isinstance(part, dict):
        return {key: mapped(function, item) for key, item in part.items()}
    return tuple(mapped(function, item) for item in part) if isinstance(part, tuple) else function(part)
