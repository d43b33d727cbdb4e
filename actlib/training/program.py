"""A row's compiled model, which its runs share: each brings its own weights, optimiser state and dropout seeds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from actlib import internals
from actlib.data.feeds import Batch, Feed

from . import graphs
from .diagnostics import Probe
from .learner import Scores
from .rate import Rate
from .steps import Steps, has_own, traced

BYTES_AT_ONCE = 256 << 20
MOST_AT_ONCE = 8192


class Scoring(Protocol):
    def evaluate(self) -> dict[str, float]:
        """The loss and the metrics on eva, by their names in Keras's logs."""

    def test(self) -> Scores: ...


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What all runs of a study have in common."""

    splits: Mapping[str, Feed]
    epochs: int
    batch_size: int
    policy: str
    """Keras's dtype policy."""
    scoring: Callable[[Program], Scoring]
    score: str = "accuracy"
    higher_is_better: bool = True
    percent: Sequence[str] = ("accuracy",)
    """The metrics that are recorded in percent."""
    callbacks: Callable[[], list[keras.callbacks.Callback]] = list
    shared: dict[str, Program] = field(default_factory=dict, init=False)
    """The program of the row that was trained last, under the row's name."""

    def recorded(self, name: str, value: Any) -> Any:
        return np.round(100 * np.asarray(value, float), 4).tolist() if name in self.percent else value

    def eva_batch(self, size: int) -> Batch:
        """Always the same random examples."""
        return tf.nest.map_structure(tf.constant, next(self.splits["eva"].batches(size, (0, 0))))

    @cached_property
    def first_batch(self) -> Batch:
        return tf.nest.map_structure(tf.constant, next(self.splits["train"].batches(self.batch_size)))

    @cached_property
    def signature(self) -> Any:
        """That of a training batch."""
        return getattr(self.splits["train"], "signature", None) or batch_signature(self.first_batch)

    def program(self, row: str, make: Callable[[], keras.Model], seed: int) -> Program:
        """The row's program, at the start of the seed's run. `make` returns a built and compiled model."""
        program = self.shared.pop(row, None)
        self.shared.clear()
        if program is not None:
            internals.reseed(seed)
            keras.config.set_dtype_policy(self.policy)
        if program is None or not program.restart_as(make()):
            program = None  # Freed before the next is made.
            program = self.new_program(make, seed)
            program.compile()
        if program.can_be_shared:
            self.shared[row] = program
        return program

    def new_program(self, make: Callable[[], keras.Model], seed: int) -> Program:
        keras.utils.clear_session()
        keras.utils.set_random_seed(seed)
        keras.config.set_dtype_policy(self.policy)
        with internals.watching_stateful_random() as stateful_random:
            model = make()
        return Program(model, self, is_repeatable=not stateful_random.called)


def batch_signature(batch: Batch) -> Any:
    return tf.nest.map_structure(lambda part: tf.TensorSpec([None, *part.shape[1:]], part.dtype), batch)


class Program:
    def __init__(self, model: keras.Model, problem: Problem, is_repeatable: bool) -> None:
        self.model, self.problem, self._is_repeatable = model, problem, is_repeatable
        train = problem.splits["train"]
        if has_own(model, "train_step") or has_own(model, "test_step"):  # Those may never build the metrics.
            x, y, weights = keras.utils.unpack_x_y_sample_weight(problem.eva_batch(2))
            internals.compiled_metrics(model, y, model(x), weights)
        self.rate = Rate(model.optimizer, problem.epochs * train.steps(problem.batch_size))
        self.steps = Steps(model, train, problem.signature, problem.batch_size)
        self.reset_metrics = traced(model, model.reset_metrics)
        self._own = _variables(model)

    @cached_property
    def scoring(self) -> Scoring:
        return self.problem.scoring(self)

    @cached_property
    def probe(self) -> Probe:
        return Probe(self.model, lambda *batch: _loss(self.model, batch, training=False))

    @cached_property
    def forward(self) -> Any:
        """The concrete function of a training batch's loss, unless the model runs eagerly."""
        return _forward(self.model, self.problem.first_batch)

    @cached_property
    def examples_at_once(self) -> int:
        """How many examples' tensors fit into BYTES_AT_ONCE, but no fewer than in a training batch."""
        count = len(tf.nest.flatten(self.problem.first_batch)[0])
        if self.forward is None:
            return count
        operations = [
            operation for operation in self.forward.graph.get_operations() if operation.type != "ReadVariableOp"
        ]
        shapes = [tensor.shape for operation in operations for tensor in operation.outputs]
        values = sum(shape.num_elements() or 0 for shape in shapes if shape.rank and shape[0] and shape[0] % count == 0)
        return max(count, min(BYTES_AT_ONCE * count // max(4 * values, 1), MOST_AT_ONCE))

    @cached_property
    def probe_batch(self) -> Batch:
        """The examples of eva on which the activations are looked into."""
        size = min(max(len(self.problem.splits["train"]) // 100, 32), 512, self.examples_at_once)
        return self.problem.eva_batch(size)

    @cached_property
    def forward_fingerprint(self) -> str | None:
        return _fingerprint(self.model, self.forward)

    @cached_property
    def stepped_variables(self) -> Sequence[tf.Variable]:
        """All that the training step reads or writes."""
        return [] if self.model.run_eagerly else self.steps.plain.get_concrete_function().variables

    @cached_property
    def stray_variables(self) -> list[tf.Variable]:
        """Those of a custom step that Keras does not know of, such as a second optimiser's."""
        stepped = self.stepped_variables  # First, since tracing makes the metrics' variables.
        known = [*self._own, *(variable.value for variable in self.model.metrics_variables), self.rate.variable]
        ids = set(map(id, known))
        return [variable for variable in stepped if id(variable) not in ids]

    @property
    def state(self) -> list[tf.Variable]:
        """What a checkpoint holds."""
        return [*self._own, *self.stray_variables]

    @property
    def can_be_shared(self) -> bool:
        is_known = self._is_repeatable and self.steps.is_repeatable and self.forward_fingerprint is not None
        return is_known and not self.stray_variables

    def compile(self) -> None:
        if self.steps.is_repeatable:
            before = [variable.numpy() for variable in self.state]
            self.steps.compile(self.problem.first_batch)
            for variable, value in zip(self.state, before, strict=True):
                variable.assign(value)

    def restart_as(self, model: keras.Model) -> bool:
        """Take over a new model's variables. False if it computes something else, as with a constant that is drawn."""
        theirs = _variables(model)
        if [v.shape for v in theirs] != [v.shape for v in self._own]:
            return False
        if _fingerprint(model, _forward(model, self.problem.first_batch)) != self.forward_fingerprint:
            return False
        self.rate.set(self.rate.given)
        for ours, new in zip(self._own, theirs, strict=True):
            ours.assign(new)
        return True


def _variables(model: keras.Model) -> list[tf.Variable]:
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    return [variable.value for variable in (*model.variables, *model.optimizer.variables)]


def _loss(model: keras.Model, batch: Batch, training: bool) -> tf.Tensor:
    x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
    outputs = model(x, training=training)
    try:
        return internals.total_loss(model, x, y, outputs, weights, training)
    except ValueError:  # The model has no loss outside its own train_step.
        return sum(tf.reduce_mean(tf.cast(output, tf.float32)) for output in tf.nest.flatten(outputs))


def _forward(model: keras.Model, batch: Batch) -> Any:
    if model.run_eagerly:
        return None
    return traced(model, lambda batch: _loss(model, batch, training=True)).get_concrete_function(batch)


def _fingerprint(model: keras.Model, forward: Any) -> str | None:
    variables = [variable.value for variable in (*model.variables, *model.metrics_variables)]
    return None if forward is None else graphs.function_fingerprint(forward, variables)
