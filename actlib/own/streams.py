"""A user's `tf.data` pipeline: checked here, and carried to the workers as a graph or as the function that makes it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from actlib.data.feeds import Arrays, Batch, Turn
from actlib.errors import UserError
from actlib.storage import fingerprint

from .arrays import checked, example_digests

Source: TypeAlias = tf.data.Dataset | Callable[[], tf.data.Dataset]


@dataclass
class Stream:
    """The `Feed` of a training pipeline, which is run as it is, with its own batches, shuffling and augmentation.

    It keeps its place from epoch to epoch, so each run needs a copy.
    """

    make: Callable[[int], tf.data.Dataset]
    """From the run's seed."""
    signature: Any
    examples: int
    batch_count: int
    targets: np.ndarray
    """The distinct ones if they are classes, or else the first batch's."""
    fingerprint: str
    dataset: tf.data.Dataset | None = field(default=None, init=False)
    passes: int = field(default=0, init=False)

    @classmethod
    def of(cls, source: Source, batch_size: int) -> "Stream":
        dataset = _batched(source, batch_size, "data")
        digests: list[np.ndarray] = []
        targets: list[np.ndarray] = []
        for batch in _batches(dataset, "data"):
            digests.append(example_digests(batch))
            if not targets or (batch.y.ndim == 1 and batch.y.dtype.kind in "iu"):
                targets.append(np.unique(batch.y, axis=0))
        every = np.concatenate(digests)
        # Augmented examples differ in every pass, and then only their number and shapes can be recognised again.
        content = int(every.sum()) if _repeats(dataset, "data", every) else None
        make = partial(_call, source, batch_size) if callable(source) else _portable(dataset)
        signature = tf.nest.map_structure(
            lambda spec: tf.TensorSpec([None, *spec.shape[1:]], spec.dtype), dataset.element_spec
        )
        identity = fingerprint(len(every), content, str(signature))
        return cls(make, signature, len(every), len(digests), np.unique(np.concatenate(targets), axis=0), identity)

    def __len__(self) -> int:
        return self.examples

    def steps(self, batch_size: int) -> int:
        return self.batch_count

    def batches(self, batch_size: int, turn: Turn | None = None) -> Iterator[Batch]:
        seed, epoch = turn or (0, 0)
        if self.dataset is None:
            self.dataset = self.make(seed)
        for _ in range(self.passes, epoch):  # A resumed run moves the pipeline's shuffles on to where it was.
            next(iter(self.dataset))
        self.passes = epoch + 1
        return iter(self.dataset)

    def judged(self, targets: np.ndarray, outputs: np.ndarray) -> Batch:
        return targets, outputs


def collected(source: Source, name: str, advice: str) -> Arrays:
    """A pipeline's examples in memory, in an order that its shuffling does not affect."""
    dataset = _batched(source, 256, name)
    try:
        batches = [(batch.x, batch.y) for batch in _batches(dataset, name)]
        arrays = Arrays(*tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches))
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"The examples of {name} differ in shape. Pad them all to one length.") from error
    digests = example_digests(arrays)
    if not _repeats(dataset, name, digests):
        raise UserError(f"{name} gives other examples on every pass, so a split could leak or move. {advice}")
    return arrays[np.argsort(digests)]


def _batched(source: Source, batch_size: int, name: str) -> tf.data.Dataset:
    dataset = source() if callable(source) else source
    if (
        not isinstance(dataset, tf.data.Dataset)
        or not isinstance(dataset.element_spec, tuple)
        or len(dataset.element_spec) != 2
    ):
        raise UserError(f"{name} must be, or return, a tf.data.Dataset of (x, y) pairs.")
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise UserError(f"{name} never ends. Remove its repeat(): one pass is one epoch.")
    leading = {spec.shape[0] if spec.shape.rank else "scalar" for spec in tf.nest.flatten(dataset.element_spec)}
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
    return "Unbatch" not in step and any(map(_has_batching, dataset._inputs()))


def _repeats(dataset: tf.data.Dataset, name: str, digests: np.ndarray) -> bool:
    """Whether another pass gives the same examples, in whatever order."""
    return digests.sum() == np.concatenate([example_digests(batch) for batch in _batches(dataset, name)]).sum()


def _batches(dataset: tf.data.Dataset, name: str) -> Iterator[Arrays]:
    number = 0
    for number, batch in enumerate(dataset.as_numpy_iterator(), 1):
        yield checked(batch, f"batch {number} of {name}")
    if not number:
        raise UserError(f"{name} has no examples.")


def _call(source: Source, batch_size: int, seed: int) -> tf.data.Dataset:
    return _batched(source, batch_size, "data")  # TensorFlow's global seed is the run's already.


def _portable(dataset: tf.data.Dataset) -> Callable[[int], tf.data.Dataset]:
    advice = "Pass a function that builds it, as in: actlib.compare(build, lambda: make_dataset(), ...)"
    try:
        variant = tf.data.experimental.to_variant(dataset)
        graph = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1).numpy()  # 1: ignore.
    except tf.errors.OpError as error:
        raise UserError(f"This tf.data pipeline cannot be copied to worker processes. {advice}") from error
    functions = tf.compat.v1.GraphDef.FromString(graph).library.function
    if any("PyFunc" in node.op for function in functions for node in function.node_def):
        raise UserError(f"This tf.data pipeline runs Python code, so it cannot be copied to worker processes. {advice}")
    return partial(_rebuild, graph, dataset.element_spec)


def _rebuild(serialised: bytes, spec: Any, seed: int) -> tf.data.Dataset:
    graph = tf.compat.v1.GraphDef.FromString(serialised)
    nodes = {node.name: node for node in graph.node}
    # Shuffles take the run's seed, so that rows are paired. One that is drawn once may define a split, and stays.
    for node in graph.node:
        if node.op == "ShuffleDatasetV3" and node.attr["reshuffle_each_iteration"].b:
            for name in node.input[2:4]:
                nodes[name].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(seed + 1, tf.int64))
    return tf.data.experimental.from_variant(tf.raw_ops.DatasetFromGraph(graph_def=graph.SerializeToString()), spec)
