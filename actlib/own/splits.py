"""Makes the splits that the user did not give, and checks that no example lies in two."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from actlib.data.feeds import Arrays, leaves
from actlib.errors import UserError
from actlib.metrics import BLOCKS, blocks_of

from .arrays import FEWEST, example_digests

HELD_OUT = 0.15  # For each of eva and test.
ORDERED_BLOCKS = 10  # Neighbours in time are not independent, so the jackknife leaves out long stretches.
TITLES = {"train": "training", "eva": "validation", "test": "test"}


@dataclass(frozen=True)
class Examples:
    arrays: Arrays
    units: np.ndarray
    """A number for each example. Copies have the same, and so have the examples of a group."""
    ordered: bool

    @classmethod
    def of(cls, arrays: Arrays, groups: Any = None, ordered: bool = False) -> Examples:
        units = pd.factorize(example_digests(arrays))[0]
        if groups is not None:
            from scipy.sparse import coo_array
            from scipy.sparse.csgraph import connected_components

            # A copy in two groups ties them together.
            groups, size = _numbered(groups, len(arrays)) + len(units), 2 * len(units)
            links = coo_array((np.ones(len(units)), (units, groups)), (size, size))
            units = pd.factorize(connected_components(links, directed=False)[1][units])[0]
        return cls(arrays, units, ordered)

    def __len__(self) -> int:
        return len(self.units)

    def __getitem__(self, chosen: np.ndarray) -> Examples:
        return Examples(self.arrays[chosen], pd.factorize(self.units[chosen])[0], self.ordered)

    @property
    def blocks(self) -> np.ndarray:
        return blocks_of(self.units, ORDERED_BLOCKS if self.ordered else BLOCKS, contiguous=self.ordered)

    def hold_out(self, count: int) -> tuple[Examples, Examples]:
        """The rest, and about `count` examples: the last, or random ones with the classes in proportion."""
        sizes = np.bincount(self.units)  # Units are numbered as they first appear.
        if len(sizes) < 2:
            raise UserError(
                "There are too few groups or distinct examples to split, since each has to stay on one side. "
                "Give more of them, or validation_data and test_data of your own."
            )
        if self.ordered:
            held = np.arange(len(sizes))[-1 - np.abs(np.cumsum(sizes[:0:-1]) - count).argmin() :]
        elif len(sizes) == len(self):
            rest, held = _drawn(self._labels, count)
            return self[rest], self[held]
        else:
            # A unit that is larger than the whole split would be nearly all of it.
            fitting = np.flatnonzero(sizes <= count) if (sizes <= count).sum() > 2 else np.arange(len(sizes))
            wanted = np.clip(round(count / sizes[fitting].mean()), 1, len(fitting) - 1)
            held = fitting[_drawn(self._labels[np.unique(self.units, return_index=True)[1][fitting]], wanted)[1]]
        is_held = np.isin(self.units, held)
        return self[~is_held], self[is_held]

    @property
    def _labels(self) -> np.ndarray:
        y = leaves(self.arrays.y)[0]
        sortable = y if y[0].size <= 100 else example_digests(Arrays((), y))  # Sorting whole images would take long.
        return np.unique(sortable, axis=0, return_inverse=True)[1].ravel()


def split(train: Examples, eva: Examples | None, test: Examples | None) -> dict[str, Examples]:
    """What is not given is taken from the training data, in the same way for every row and seed."""
    count = max(2, round(HELD_OUT * len(train)))
    if (eva is None or test is None) and len(train) < FEWEST:
        raise UserError(f"There are {len(train)} examples, too few to split. At least {FEWEST} are needed.")
    if test is None:
        train, test = train.hold_out(count)
    if eva is None:
        train, eva = train.hold_out(count)
    return {"train": train, "eva": eva, "test": test}


def overlap_notes(digests: Mapping[str, np.ndarray]) -> list[str]:
    """A sentence for each two splits that share examples. Refuses those that share most of one."""
    notes = []
    for pair in combinations(digests, 2):
        shares = {one: np.isin(digests[one], digests[other]) for one, other in (pair, pair[::-1])}
        for one, other in (pair[::-1], pair):
            count, total = shares[one].sum(), len(shares[one])
            overlap = f"{count:,} of the {total:,} {TITLES[one]} examples are also in the {TITLES[other]} data"
            if count > total / 2:
                raise UserError(f"{overlap}, so the scores would reward memory. Give splits that are apart.")
            if count and one == pair[1]:
                notes.append(f"{overlap}, which flatters the scores.")
    return notes


def _drawn(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The places of the rest, and of `count` random labels: in proportion, if they look like classes."""
    from sklearn.model_selection import train_test_split

    _, kinds, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    are_classes = len(sizes) <= min(count, len(labels) - count) and (sizes > 1).mean() > 0.5
    if are_classes and sizes.min() == 1:  # A class of one cannot be shared out, so it is trained on.
        shared = np.flatnonzero(sizes[kinds] > 1)
        held = shared[_drawn(labels[shared], count)[1]]
        return np.setdiff1d(np.arange(len(labels)), held), held
    places = np.arange(len(labels))
    rest, held = train_test_split(places, test_size=int(count), random_state=0, stratify=kinds if are_classes else None)
    return rest, held


def _numbered(groups: Any, count: int) -> np.ndarray:
    values = np.asarray(groups, object)
    if values.size != count or len(values.shape) == 0 or len(values) != count:
        raise UserError(f"groups needs one value for each of the {count:,} examples of data, not {values.size:,}.")
    numbers = pd.factorize(values.ravel())[0]
    if (numbers < 0).any():
        raise UserError(f"groups has missing values, first at position {np.argmax(numbers < 0)}. Fill them.")
    return numbers
