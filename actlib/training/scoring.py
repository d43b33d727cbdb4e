"""Scores a model by its own `test_step`. Each batch is reduced at once, into the state of Keras's metrics."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib import internals
from actlib.data.feeds import Arrays, Batch
from actlib.metrics import Score

from .learner import CONSTANT_GUESS, Scores
from .program import Program, batch_signature
from .steps import Logs, has_own, scalars, traced


class KerasScoring:
    """A `Scoring` of splits that are `Arrays`.

    `blocks` has each test example's block for the jackknife. `guess` has a constant for each of the model's outputs.
    """

    def __init__(self, program: Program, blocks: np.ndarray, guess: Sequence[np.ndarray] | None) -> None:
        self.program, self.model, self.blocks, self.guess = program, program.model, blocks, guess
        self.splits: Any = program.problem.splits
        self._model_pass = _Pass(self.model, self.model.test_step)
        self._guess_pass = _Pass(self.model, self._guess_step)

    def evaluate(self) -> dict[str, float]:
        return self._model_pass(self.splits["eva"], self._batch_size).values

    def test(self) -> Scores:
        name = self.program.problem.score
        scores = {f"test_{key}": score for key, score in self._scores(self._model_pass).items()}
        guessed = {} if self.guess is None or has_own(self.model, "test_step") else self._scores(self._guess_pass)
        return Scores(scores, {CONSTANT_GUESS: guessed[name]} if name in guessed else {})

    def _scores(self, run: _Pass) -> dict[str, Score]:
        test, size, problem = self.splits["test"], self._batch_size, self.program.problem
        whole, numbers = run(test, size), np.unique(self.blocks)
        jackknife: dict[str, list[float]] = {}
        if len(numbers) > 1:
            # The state of nearly every metric is a sum over examples, so one more pass gives every block's absence.
            sums = np.array([run(test[self.blocks == number], size).sums for number in numbers])
            joined, *without = (run.values_of(sums.sum(0) - part, whole.trackers) for part in [0, *sums])
            adds_up = [key for key, value in whole.values.items() if _close(joined[key], value)]
            jackknife = {key: [values[key] for values in without] for key in adds_up}
            if problem.score in whole.values and problem.score not in jackknife:
                jackknife[problem.score] = [run(test[self.blocks != n], size).values[problem.score] for n in numbers]
        return {
            key: Score(problem.recorded(key, value), problem.recorded(key, jackknife.get(key, [])))
            for key, value in whole.values.items()
        }

    def _guess_step(self, batch: Batch) -> Logs:
        x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
        outputs = self.model(x, training=False)
        guesses = [
            internals.with_mask(tf.broadcast_to(tf.cast(guess, real.dtype), _shape(real, y)), internals.mask_of(real))
            for real, guess in zip(keras.tree.flatten(outputs), self.guess or (), strict=True)
        ]
        outputs = keras.tree.pack_sequence_as(outputs, guesses)
        loss = internals.total_loss(self.model, x, y, outputs, weights, False)
        return {**self.model.compute_metrics(x, y, outputs, weights), "loss": loss}

    @cached_property
    def _batch_size(self) -> int:
        """As large as memory allows, unless the loss depends on it: then that of training, as under `fit`."""
        usual = self.program.problem.batch_size
        pair = self.splits["eva"][: 2 * usual]
        try:
            apart, together = (self._model_pass(pair, size).values.get("loss", 0) for size in (usual, 2 * usual))
        except tf.errors.InvalidArgumentError:
            return usual
        return self.program.examples_at_once if _close(apart, together) else usual


@dataclass(frozen=True)
class _Totals:
    values: dict[str, float]
    trackers: dict[str, str | None]
    """For each value, the Keras metric that it is the result of. A custom step may also return a batch's own."""
    sums: np.ndarray
    """The number of examples, each value's sum over them, and the metrics' variables."""


class _Pass:
    """Runs a step over arrays."""

    def __init__(self, model: keras.Model, step: Callable[[Batch], Any]) -> None:
        self.model, self.step = model, step
        self.keys: list[str] = []
        self.metric_keys: list[str] = []
        self._functions: dict[str, Any] = {}
        self._reset = traced(model, model.reset_metrics)
        self._results_of = traced(model, self._results_of_state)

    def __call__(self, arrays: Arrays, batch_size: int) -> _Totals:
        if (key := str(signature := batch_signature(arrays.parts))) not in self._functions:
            self._functions[key] = traced(self.model, self._measure, [signature])
        self._reset()
        logs, results, sizes = [], [], []
        for batch in arrays.batches(batch_size):
            measured = self._functions[key](tf.nest.map_structure(tf.constant, batch))
            logs.append(measured[0].numpy())
            results.append(measured[1].numpy())
            sizes.append(len(tf.nest.flatten(batch)[0]))
        by_key = dict(zip(self.keys, np.transpose(logs).astype(float), strict=True))
        by_metric = dict(zip(self.metric_keys, np.transpose(results), strict=True))
        trackers, values = {}, {}
        for key, series in by_key.items():
            equal = [name for name, other in by_metric.items() if np.array_equal(series, other, equal_nan=True)]
            trackers[key] = key if key in equal else next(iter(equal), None)
            values[key] = float(series[-1] if equal else np.average(series, weights=sizes))
        sums = [sum(sizes), *(np.dot(series, sizes) for series in by_key.values()), *measured[2].numpy()]
        return _Totals(values, trackers, np.array(sums))

    def values_of(self, sums: np.ndarray, trackers: dict[str, str | None]) -> dict[str, float]:
        count, totals, state = np.split(sums, [1, 1 + len(self.keys)])
        results = dict(zip(self.metric_keys, self._results_of(tf.constant(state)).numpy().tolist(), strict=True))
        means = dict(zip(self.keys, (totals / count).tolist(), strict=True))
        return {key: results[name] if name else means[key] for key, name in trackers.items()}

    def _measure(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        logs = scalars(self.step(batch))
        self.keys = list(logs)
        state = [tf.reshape(tf.cast(variable, tf.float64), [-1]) for variable in self.model.metrics_variables]
        return tf.stack(list(logs.values())), self._results(), tf.concat(state, 0)

    def _results(self) -> tf.Tensor:
        results = scalars(self.model.get_metrics_result())
        self.metric_keys = list(results)
        return tf.stack(list(results.values()))

    def _results_of_state(self, state: tf.Tensor) -> tf.Tensor:
        variables = self.model.metrics_variables
        for variable, part in zip(variables, tf.split(state, [math.prod(v.shape) for v in variables]), strict=True):
            variable.assign(tf.cast(tf.reshape(part, variable.shape), variable.dtype))
        return self._results()


def _shape(output: tf.Tensor, y: Any) -> Any:
    """Where the graph knows an example's shape, asking the output for it would run the whole model for nothing."""
    each = output.shape[1:]
    return [tf.shape(tf.nest.flatten(y)[0])[0], *each] if each.is_fully_defined() else tf.shape(output)


def _close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-4, abs_tol=1e-7)
