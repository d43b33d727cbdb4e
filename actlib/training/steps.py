"""Calls a compiled model's own `train_step`, many times in one call where that is faster."""

import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib import devices, hardware, internals
from actlib.data.feeds import Arrays, Batch, Feed, Turn, leaves

from . import graphs

SECONDS_A_CALL = 0.25  # Progress and divergence are seen between calls. Their length changes no number.
MOST_RESIDENT_BYTES = 2 * hardware.GIB
# On a CPU, TensorFlow's kernels for these are several times as fast as XLA's.
SLOW_IN_XLA = ("Conv", "Depthwise", "MaxPool", "AvgPool", "Resize", "FusedBatchNorm", "FFT", "RFFT")

type Logs = dict[str, tf.Tensor]


def traced(model: keras.Model, function: Callable[..., Any], signature: Any = None, xla: bool = False) -> Any:
    """The function as `fit` would run it: as a graph, unless the model was compiled with `run_eagerly`."""
    return function if model.run_eagerly else tf.function(function, signature, autograph=False, jit_compile=xla or None)


def scalars(logs: Any) -> Logs:
    """As in `fit`, logs may be nested. A metric with a value for each class counts by its mean."""
    flat: Logs = {}
    for key, value in logs.items():
        flat |= scalars(value) if isinstance(value, dict) else {key: tf.reduce_mean(tf.cast(value, tf.float32))}
    return flat


def has_own(model: keras.Model, method: str) -> bool:
    return getattr(type(model), method) is not getattr(keras.Model, method)


class Steps:
    """`signature` is that of a batch, with any number of examples."""

    def __init__(self, model: keras.Model, feed: Feed, signature: Any, batch_size: int) -> None:
        self.model, self.signature, self.batch_size = model, signature, batch_size
        self.one = self.plain = traced(model, self._step, [signature])
        self.logs: Logs = {}
        """What the last step returned."""
        self.is_resident = isinstance(feed, Arrays) and sum(a.nbytes for a in leaves(feed.parts)) <= MOST_RESIDENT_BYTES
        self._feed, self._per_call = feed, 1
        self.many = traced(model, self._array_loop)
        self._results = traced(model, lambda: scalars(model.get_metrics_result()))
        self._from_iterator = traced(model, self._iterator_loop)

    @cached_property
    def graph(self) -> graphs.GraphDef | None:
        return None if self.model.run_eagerly else self.plain.get_concrete_function().graph.as_graph_def()

    @property
    def is_repeatable(self) -> bool:
        """Whether the variables are all the state that a step has."""
        return self.graph is not None and not graphs.has_hidden_state(self.graph)

    def suits_xla(self) -> bool:
        """By a rule and not by a stopwatch, since XLA rounds differently and a seed must give the same numbers."""
        layers = [self.model, *internals.sublayers(self.model)]
        if not (self.is_repeatable and devices.has_xla() and all(layer.supports_jit for layer in layers)):
            return False
        if any(None in spec.shape[1:] for spec in tf.nest.flatten(self.signature)):
            return False  # It would compile anew for every length.
        if devices.has_gpu():
            return True
        return not any(node.op.startswith(SLOW_IN_XLA) for node in graphs.nodes(self.graph))

    def compile(self, batch: Batch) -> None:
        """Compile now, so that no epoch's time includes it. This takes a step: the caller restores the variables."""
        if self.suits_xla():
            plain_loop = self.many
            try:
                # On a CPU, an epoch's last batch is worth a second compilation only for dropout and its kin. XLA draws
                # other masks from a seed, and a run is to be that of `fit` with `jit_compile` either on or off.
                draws = any(node.op.startswith("StatelessRandom") for node in graphs.nodes(self.graph))
                if draws or not self.is_resident or devices.has_gpu():
                    self.one = traced(self.model, self._step, [self.signature], xla=True)
                self.many = traced(self.model, self._array_loop, xla=True)
                return self._warm_up(batch)
            except tf.errors.OpError:  # It has an operation that XLA lacks.
                self.one, self.many = self.plain, plain_loop
        return self._warm_up(batch)

    def _warm_up(self, batch: Batch) -> None:
        full, last = self._batches(np.arange(len(self._feed)))
        if not self.is_resident or len(last):
            self.one(batch)
        if self.is_resident and len(full):
            self.many(self.resident, full, *tf.constant([0, 0]))

    def epoch(self, feed: Feed, turn: Turn) -> Iterator[tuple[int, float]]:
        """Train on every batch. Now and then it yields the number of steps so far and the loss."""
        if self.is_resident and isinstance(feed, Arrays) and not self.model.run_eagerly:
            return self._epoch_of_arrays(feed, turn)
        batches = feed.batches(self.batch_size, turn)
        is_traceable = isinstance(batches, tf.data.Iterator) and not self.model.run_eagerly
        take = partial(self._take_in_graph if is_traceable else self._take_in_python, batches)
        return self._paced(take, feed.steps(self.batch_size))

    def _epoch_of_arrays(self, feed: Arrays, turn: Turn) -> Iterator[tuple[int, float]]:
        full, last = self._batches(feed.order(turn))

        def take(start: int, stop: int) -> tf.Tensor:
            return self.many(self.resident, full, tf.constant(start), tf.constant(stop))

        yield from self._paced(take, len(full))
        self.logs = self.one(feed[last].parts) if len(last) else self._results()
        yield feed.steps(self.batch_size), float(self.logs.get("loss", 0))

    def _paced(self, take: Callable[[int, int], Any], steps: int) -> Iterator[tuple[int, float]]:
        """Goes through the steps by calls of `take(start, stop)`, which returns the loss."""
        start = 0
        while start < steps:
            began, stop = time.perf_counter(), min(start + self._per_call, steps)
            loss = float(take(start, stop))  # The one place that waits for the device.
            fit = int((stop - start) * SECONDS_A_CALL / max(time.perf_counter() - began, 1e-6))
            self._per_call, start = max(1, min(fit, 16 * self._per_call)), stop
            yield stop, loss

    def _take_in_python(self, batches: Iterator[Batch], start: int, stop: int) -> Any:
        for batch in islice(batches, stop - start):
            self.logs = self.one(tf.nest.map_structure(tf.convert_to_tensor, batch))
        return self.logs.get("loss", 0)

    def _take_in_graph(self, iterator: tf.data.Iterator, start: int, stop: int) -> Any:
        self.logs = self._from_iterator(iterator, tf.constant(stop - start))
        return self.logs.get("loss", 0)

    def _batches(self, order: np.ndarray) -> tuple[tf.Tensor, np.ndarray]:
        """The examples of each batch in the loop, and those of a last one: a short one, or one that is run alone for
        the logs of a custom step. Keras's own returns the results of the model's metrics."""
        needs_logs = has_own(self.model, "train_step") or has_own(self.model, "compute_metrics")
        cut = (len(order) - needs_logs) // self.batch_size * self.batch_size
        return tf.constant(order[:cut].reshape(-1, self.batch_size)), order[cut:]

    @cached_property
    def resident(self) -> Batch:
        """The training data, on the device."""
        assert isinstance(self._feed, Arrays)
        return tf.nest.map_structure(tf.identity, self._feed.parts)

    def _step(self, batch: Batch) -> Logs:
        return scalars(self.model.train_step(batch))

    def _array_loop(self, data: Batch, batches: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
        def step(index: tf.Tensor, loss: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            chosen = tf.gather(batches, index)
            logs = self._step(tf.nest.map_structure(lambda part: tf.gather(part, chosen), data))
            return index + 1, logs.get("loss", loss)

        return tf.while_loop(lambda index, _: index < stop, step, (start, 0.0), parallel_iterations=1)[1]

    def _iterator_loop(self, iterator: tf.data.Iterator, count: tf.Tensor) -> Logs:
        def step(index: tf.Tensor, logs: Logs) -> tuple[tf.Tensor, Logs]:
            return index + 1, self.one(iterator.get_next())

        start = 0, dict.fromkeys(self.plain.get_concrete_function().structured_outputs, 0.0)
        return tf.while_loop(lambda index, _: index < count, step, start, parallel_iterations=1)[1]
