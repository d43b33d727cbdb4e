"""A user's `tf.data` pipeline: checked here, and carried to the workers as a graph or as the function that makes it."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib import internals
from actlib.console import say
from actlib.data.feeds import Arrays, Batch, Turn, leaves
from actlib.errors import UserError
from actlib.storage import fingerprint
from actlib.tasks.task import UNKNOWN
from actlib.training import graphs
from actlib.training.program import batch_signature

from . import parcels, pipeline_graph
from .arrays import arrays_fingerprint, checked, example_digests
from .code import code_fingerprint

type Source = tf.data.Dataset | Callable[[], tf.data.Dataset]

MOST_TARGET_BYTES = 64 << 20
SPLIT_FIRST = "Split before shuffling, or give that shuffle a seed and reshuffle_each_iteration=False."


@dataclass(frozen=True)
class _Pass:
    """What one pass over a pipeline gave."""

    first: Arrays
    targets: list[Any]
    """Each batch's, as far as memory allows."""
    digests: np.ndarray
    batches: list[str]
    """Each one's fingerprint."""

    @classmethod
    def of(cls, dataset: tf.data.Dataset) -> _Pass:
        targets: list[Any] = []
        first, digests, batches, held = None, [], [], 0
        for batch in _batches(dataset, "data"):
            first = first or batch
            if (held := held + sum(leaf.nbytes for leaf in leaves(batch.y))) <= MOST_TARGET_BYTES or not targets:
                targets.append(batch.y)
            digests.append(example_digests(batch))
            batches.append(arrays_fingerprint(batch))
        assert first
        return cls(first, targets, np.concatenate(digests), batches)


@dataclass
class Stream:
    """The `Feed` of a training pipeline, which is run as it is, with its own batches, shuffling and augmentation.

    It keeps its place from epoch to epoch, so each run needs a copy.
    """

    make: Callable[[int], tf.data.Dataset]
    """From the run's seed."""
    seen: _Pass
    """A pass of the copy that the workers get."""
    is_constant: bool
    """Whether every pass has the same examples."""
    identity: str
    prepare: Callable[..., Batch] | None = None
    """Encodes a batch's labels, and weights its classes."""
    iterator: tf.data.Iterator | None = field(default=None, init=False)

    @property
    def signature(self) -> Any:
        return batch_signature(self._dataset(0).element_spec)

    def __len__(self) -> int:
        return len(self.seen.digests)

    def steps(self, batch_size: int) -> int:
        return len(self.seen.batches)

    def batches(self, batch_size: int, turn: Turn | None = None) -> Iterator[Batch]:
        """For training they do not end, but go on into the next epoch. A new iterator would repeat the augmentation."""
        if turn is None:
            return iter(self._dataset(0))
        if self.iterator is None:
            seed, epoch = turn
            dataset = self._dataset(seed)
            for _ in range(epoch):  # A resumed run moves the pipeline's shuffles on to where it was.
                next(iter(dataset))
            self.iterator = iter(dataset.repeat().prefetch(2))
        return self.iterator

    def check_copy(self) -> None:
        """Called in a worker, where a function may make another split than it did in the user's process."""
        if self.is_constant and _digests(self.make(0), "data").sum() != self.seen.digests.sum():
            raise UserError(
                "data gives other examples in a new process, so its split could leak. Look for an order that is not "
                "fixed, such as that of a set, and sort it."
            )

    def _dataset(self, seed: int) -> tf.data.Dataset:
        dataset = self.make(seed)
        return dataset.map(tf.autograph.experimental.do_not_convert(self.prepare)) if self.prepare else dataset


def streamed(source: Source, batch_size: int) -> tuple[Stream | Arrays, int]:
    """A training pipeline with its batch size: as a stream or, if no copy would have its examples, in memory."""
    split_seed = _split_seed()
    dataset = _opened(source, batch_size, "data", split_seed)
    graph = pipeline_graph.graph_of(dataset)
    if graph is not None and not graphs.runs_python(graph):
        make: Callable[[int], tf.data.Dataset] = partial(_from_graph, graph, dataset.element_spec)
        recipe = graphs.graph_fingerprint(pipeline_graph.seeded(graph, 0))
    elif callable(source):
        make = partial(_from_function, parcels.pack(source), batch_size, split_seed)
        recipe = code_fingerprint(source, opaque="opaque")
    else:
        reason = "cannot be copied" if graph is None else "runs Python code, so it cannot be copied"
        raise UserError(
            f"This tf.data pipeline {reason} to worker processes. "
            "Pass a function that builds it, as in: actlib.compare(build, lambda: make_dataset(), ...)"
        )

    def copy() -> _Pass:
        with internals.borrowed_session(0), internals.op_determinism():
            return _Pass.of(make(0))

    with internals.borrowed_session(0):
        twice = _Pass.of(dataset.repeat(2))
    own, again = np.array_split(twice.digests, 2)
    seen, is_constant = copy(), bool(own.sum() == again.sum())
    if is_constant and seen.digests.sum() != own.sum():
        say("A copy of data would draw its split anew, so its examples are held in memory and shuffled each epoch.")
        return _collected(dataset, "data", SPLIT_FIRST, keep_order=False), len(twice.first)
    if not is_constant and graph is not None and pipeline_graph.splits_by_chance(graph):
        raise UserError(f"data takes part of a shuffle that is not fixed, so its split could leak. {SPLIT_FIRST}")
    is_repeatable = seen.batches == copy().batches
    if is_constant:
        identity = fingerprint(recipe, int(seen.digests.sum()), seen.batches if is_repeatable else [])
    else:
        identity = fingerprint(recipe, seen.batches) if is_repeatable else UNKNOWN
    return Stream(make, seen, is_constant, identity), batch_size


def collected(source: Source, name: str, advice: str, keep_order: bool = False) -> Arrays:
    """A pipeline's examples in memory. Unless they `keep_order`, it is one that its shuffling does not affect."""
    arrays = _collected(_opened(source, 256, name, _split_seed()), name, advice, keep_order)
    if (
        callable(source)
        and _digests(_opened(source, 256, name, _split_seed()), name).sum() != example_digests(arrays).sum()
    ):
        raise UserError(f"{name} gives other examples at every call, so a split could leak. Give its generator a seed.")
    return arrays


def _collected(dataset: tf.data.Dataset, name: str, advice: str, keep_order: bool) -> Arrays:
    batches = [batch.parts for batch in _batches(dataset, name)]
    try:
        arrays = Arrays(*tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches))
    except ValueError as error:
        raise UserError(f"The examples of {name} differ in shape. Pad them all to one length.") from error
    # Two passes of one iterator, since seeded random operations start again in a new one.
    digests, again = example_digests(arrays), _digests(dataset.repeat(2), name)
    if np.tile(digests, 2).sum() != again.sum():
        raise UserError(f"{name} gives other examples on every pass, so a split could leak or move. {advice}")
    if keep_order and not np.array_equal(np.tile(digests, 2), again):
        raise UserError(f"groups and ordered need {name} in a fixed order. Remove its shuffle.")
    return arrays if keep_order else arrays[np.argsort(digests, kind="stable")]


def _digests(dataset: tf.data.Dataset, name: str) -> np.ndarray:
    return np.concatenate([example_digests(batch) for batch in _batches(dataset, name)])


def _split_seed() -> int:
    """With this global seed, a shuffle that has a seed of its own is drawn as it would be in the user's program."""
    return internals.DEFAULT_GLOBAL_SEED if (seed := internals.global_seed()) is None else seed


def _opened(source: Source, batch_size: int, name: str, split_seed: int) -> tf.data.Dataset:
    """Every call of a function has the same seeds, in any process, so that it always makes the same split."""
    with internals.borrowed_session(0):
        tf.random.set_seed(split_seed)
        dataset = source() if callable(source) else source
    spec = dataset.element_spec if isinstance(dataset, tf.data.Dataset) else None
    if not isinstance(spec, tuple) or len(spec) not in (2, 3):
        raise UserError(f"{name} must be, or return, a tf.data.Dataset of (x, y) or (x, y, sample_weight).")
    if not all(isinstance(part, tf.TensorSpec) for part in tf.nest.flatten(spec)):
        raise UserError(f"{name} has ragged or sparse tensors. Make them dense, as padded_batch does.")
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise UserError(f"{name} never ends. Remove its repeat(): one pass is one epoch.")
    if any(part.shape.rank is None for part in tf.nest.flatten(spec)):
        raise UserError(
            f"{name} has tensors of unknown shape, as py_function leaves them. Use tf.ensure_shape on them."
        )
    leading = {part.shape[0] if part.shape.rank else "scalar" for part in tf.nest.flatten(spec)}
    if len(leading) > 1 or "scalar" in leading:
        return dataset.batch(batch_size)
    # x and y may also share their first axis within one example: a sequence and its tags, an image and its mask.
    if (length := leading.pop()) and not _has_batching(dataset):
        raise UserError(
            f"In {name}, x and y both start with an axis of {length}, which may or may not be a batch. "
            "End the pipeline with .batch(n), after .unbatch() if it has batches already."
        )
    return dataset


def _has_batching(dataset: tf.data.Dataset) -> bool:
    step = type(dataset).__name__
    if "Batch" in step or "GroupByWindow" in step:
        return True
    return "Unbatch" not in step and any(map(_has_batching, internals.dataset_inputs(dataset)))


def _batches(dataset: tf.data.Dataset, name: str) -> Iterator[Arrays]:
    number = 0
    for number, batch in enumerate(dataset.as_numpy_iterator(), 1):
        yield checked(batch, f"batch {number} of {name}")
    if not number:
        raise UserError(f"{name} has no examples.")


def _from_graph(graph: graphs.GraphDef, spec: Any, seed: int) -> tf.data.Dataset:
    return pipeline_graph.rebuilt(pipeline_graph.seeded(graph, seed), spec)


def _from_function(pickled: bytes, batch_size: int, split_seed: int, seed: int) -> tf.data.Dataset:
    dataset = _opened(pickle.loads(pickled), batch_size, "data", split_seed)
    keras.utils.set_random_seed(seed)  # For the Python code that runs as the examples are drawn.
    if (graph := pipeline_graph.graph_of(dataset)) is None:
        return dataset
    copy = _from_graph(graph, dataset.element_spec, seed)
    vars(copy)["original"] = dataset  # Its Python functions live as long as it does.
    return copy
