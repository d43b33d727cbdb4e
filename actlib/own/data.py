"""Reads the data that `compare` was given into its three splits."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from actlib.data.feeds import Arrays, Feed, leaves, mapped
from actlib.errors import UserError
from actlib.storage import fingerprint

from . import arrays, streams
from .labels import Labels
from .splits import Examples, overlap_notes, split

SAMPLED = 64


@dataclass(frozen=True)
class OwnData:
    train: Arrays | streams.Stream
    eva: Arrays
    test: Arrays
    blocks: np.ndarray
    """Of the test examples, for the jackknife."""
    batch_size: int
    notes: list[str]

    @classmethod
    def read(
        cls, data: Any, validation_data: Any, test_data: Any, batch_size: int, groups: Any, ordered: bool
    ) -> OwnData:
        is_streamed = _is_pipeline(data) and (validation_data is not None or test_data is not None)
        if is_streamed and groups is not None:
            raise UserError("groups is for a split of data, and this pipeline is trained on whole. Leave groups out.")
        train: Arrays | streams.Stream
        if is_streamed:
            train, batch_size = streams.streamed(data, batch_size)
        else:
            train = _in_memory(data, "data", "Give validation_data beside it.", ordered or groups is not None)
        reference = train if isinstance(train, Arrays) else train.seen.first

        def held_out(source: Any, name: str) -> Examples | None:
            if source is None:
                return None
            advice = f"Leave out random augmentation. {streams.SPLIT_FIRST}"
            examples = _in_memory(arrays.with_columns_of(data, source, name), name, advice, ordered)
            return Examples.of(arrays.shaped_like(reference, examples, name), ordered=ordered)

        eva, test = held_out(validation_data, "validation_data"), held_out(test_data, "test_data")
        if isinstance(train, Arrays) and not is_streamed:
            whole = Examples.of(train, groups, ordered)
            if given := {name: _digests(each.arrays) for name, each in (("eva", eva), ("test", test)) if each}:
                overlap_notes({"train": _digests(train), **given})  # Before a part of data is taken for a split.
            made, eva, test = split(whole, eva, test).values()
            train = made.arrays
        elif held := (None if eva and test else eva or test):
            eva, test = held.hold_out(len(held) // 2)
        assert eva and test
        splits = {"train": train, "eva": eva.arrays, "test": test.arrays}
        notes = overlap_notes({name: _digests(feed) for name, feed in splits.items()})
        return cls(train, eva.arrays, test.arrays, test.blocks, batch_size, notes)

    @property
    def splits(self) -> dict[str, Feed]:
        return {"train": self.train, "eva": self.eva, "test": self.test}

    @property
    def fingerprint(self) -> str:
        """Of the arrays. A pipeline's is part of each row's definition, since it may be unknown."""
        held = [arrays.arrays_fingerprint(feed) for feed in self.splits.values() if isinstance(feed, Arrays)]
        return fingerprint(held, self.blocks)

    @property
    def pipeline(self) -> dict[str, str]:
        return {} if isinstance(self.train, Arrays) else {"the data's pipeline": self.train.identity}

    @property
    def bytes(self) -> int:
        return sum(a.nbytes for feed in self.splits.values() if isinstance(feed, Arrays) for a in leaves(feed.parts))

    @property
    def training_targets(self) -> Any:
        return self.train.y if isinstance(self.train, Arrays) else _joined(self.train.seen.targets)

    @property
    def all_targets(self) -> Any:
        return _joined([self.training_targets, self.eva.y, self.test.y])

    @property
    def sample(self) -> Arrays:
        """A few examples, with as many different targets as there are."""
        source = self.train if isinstance(self.train, Arrays) else self.eva
        targets = leaves(source.y)[0][:100_000]
        distinct = np.unique(targets.reshape(len(targets), -1)[:, :SAMPLED], axis=0, return_index=True)[1]
        chosen = np.random.default_rng(0).permutation(distinct)[: SAMPLED // 2]
        return source[np.union1d(chosen, np.arange(min(len(source), SAMPLED // 2)))]

    def encoded(self, labels: Labels) -> OwnData:
        """With the targets as the loss takes them."""
        train: Arrays | streams.Stream
        if isinstance(self.train, Arrays):
            train = Arrays(*mapped(np.asarray, labels.for_training(*self.train.parts)))
        else:
            train = dataclasses.replace(self.train, prepare=labels.for_training)
        eva, test = (Arrays(*labels.encoded(*each.parts)) for each in (self.eva, self.test))
        return dataclasses.replace(self, train=train, eva=eva, test=test)


def _is_pipeline(source: Any) -> bool:
    return isinstance(source, tf.data.Dataset) or callable(source)


def _in_memory(source: Any, name: str, advice: str, keep_order: bool) -> Arrays:
    return streams.collected(source, name, advice, keep_order) if _is_pipeline(source) else arrays.checked(source, name)


def _digests(feed: Arrays | streams.Stream) -> np.ndarray:
    return arrays.example_digests(feed) if isinstance(feed, Arrays) else feed.seen.digests


def _joined(targets: list[Any]) -> Any:
    """Sequences of different lengths are cut or repeated to the length of the last, which keeps their values' range."""

    def join(*parts: np.ndarray) -> np.ndarray:
        shape = parts[-1].shape[1:]
        lines = [-(-part.size // int(np.prod(shape))) for part in parts]
        return np.concatenate(
            [p if p.shape[1:] == shape else np.resize(p, (n, *shape)) for p, n in zip(parts, lines, strict=True)]
        )

    return tf.nest.map_structure(join, *targets)
