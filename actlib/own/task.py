"""The user's model and data, as a task for the runner."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import keras
import numpy as np
import tensorflow as tf

from actlib.activations import maker
from actlib.errors import UserError
from actlib.metrics import LOSSES, SECONDS, Metric
from actlib.rows import Row, parse_row
from actlib.settings import Training
from actlib.storage import fingerprint
from actlib.tasks.definition import function_of
from actlib.tasks.task import UNKNOWN, Data, Definition
from actlib.training import graphs
from actlib.training.program import Problem, Program, batch_signature
from actlib.training.scoring import KerasScoring
from actlib.training.steps import scalars, traced
from actlib.training.supervised import Supervised

from .data import OwnData
from .decisions import Decisions
from .models import Recipe
from .ranges import EXAMPLES_TRIED, ranges
from .streams import Stream


@dataclass(frozen=True, kw_only=True)
class OwnTask:
    """A row is an activation."""

    settings: Training
    policy: str
    data: Data
    memory: float
    recipe: Recipe
    examples: OwnData
    decisions: Decisions
    guess: Sequence[np.ndarray] | None
    pickled_callbacks: bytes
    callbacks_fingerprint: str

    @property
    def metrics(self) -> list[Metric]:
        return [*LOSSES, *self.decisions.metrics, SECONDS]

    @property
    def criterion(self) -> Metric:
        return next(metric for metric in reversed(self.metrics) if metric.name == f"eva_{self.decisions.score}")

    def row(self, name: str) -> Row:
        return parse_row(name)

    def cost(self, row: Row) -> float:
        return 1

    def learner(self, row: Row, seed: int, learning_rate: float | None = None) -> Supervised:
        return Supervised(self._problem.program(row.name, partial(self._model, row), seed), seed, learning_rate)

    def define(self, row: Row) -> Definition:
        """From the graphs that Keras traces and the values that they start with, so that no edit goes unnoticed."""
        self._checked_pipeline  # noqa: B018
        other = self._problem.new_program(partial(self._model, row), 1).model
        other_weights = [weight.numpy() for weight in other.variables]
        self._check_outputs(row, other)
        program = self._problem.new_program(partial(self._model, row), 0)
        weights = [weight.numpy() for weight in program.model.variables]
        is_drawn = [
            weight.dtype.kind == "f" and not np.array_equal(weight, theirs)
            for weight, theirs in zip(weights, other_weights + [None] * len(weights), strict=False)
        ]
        parts = {
            **self.examples.pipeline,
            "the model or its loss": program.forward_fingerprint or UNKNOWN,
            "a starting weight or a layer's seed": fingerprint(
                *(w for w, drawn in zip(weights, is_drawn, strict=True) if not drawn)
            ),
            "the optimizer, a metric or the training step": _steps_fingerprint(program),
            "a callback": self.callbacks_fingerprint,
        }
        is_tunable = program.model.run_eagerly or any(v is program.rate.variable for v in program.stepped_variables)
        return Definition(
            parts,
            program.rate.given if is_tunable else None,
            function_of(maker(row.activation_name)),
            _summary([weight for weight, drawn in zip(weights, is_drawn, strict=True) if drawn]),
        )

    def _model(self, row: Row) -> keras.Model:
        model, outputs, given = self.recipe.build(row)
        self.decisions.objective.compile(model, outputs, given)
        return model

    def _check_outputs(self, row: Row, model: keras.Model) -> None:
        found = ranges(model, self._problem.eva_batch(EXAMPLES_TRIED)[0])
        for span, output in zip(found, self.decisions.objective.outputs, strict=False):
            if output.kind != "values" and span.is_probability != output.range.is_probability:
                raise UserError(
                    f"With {row.name}, the model's output {'is' if span.is_probability else 'is not'} a probability, "
                    "unlike that of the first row, so one loss cannot serve both. Use activation() in hidden layers."
                )

    @cached_property
    def _checked_pipeline(self) -> None:
        if isinstance(self.examples.train, Stream):
            self.examples.train.check_copy()

    @cached_property
    def _problem(self) -> Problem:
        return Problem(
            splits=self.examples.splits,
            epochs=self.settings.epochs,
            batch_size=self.settings.batch_size,
            policy=self.policy,
            scoring=partial(KerasScoring, blocks=self.examples.blocks, guess=self.guess),
            score=self.decisions.score,
            higher_is_better=bool(self.criterion.higher_is_better),
            percent=self.decisions.percent,
            callbacks=partial(pickle.loads, self.pickled_callbacks),
        )


def _steps_fingerprint(program: Program) -> str:
    model = program.model
    if model.run_eagerly:
        return UNKNOWN
    test_step = traced(
        model, lambda batch: scalars(model.test_step(batch)), [batch_signature(program.problem.eva_batch(2))]
    )
    steps = [step.get_concrete_function() for step in (program.steps.plain, test_step)]
    # The values of the others count: the learning rate is one.
    variables: list[tf.Variable] = [variable.value for variable in model.variables]
    found = [graphs.function_fingerprint(step, variables) for step in steps]
    return UNKNOWN if None in found else fingerprint(found)


def _summary(weights: list[np.ndarray]) -> float:
    """A number that any change of the weights moves, and that their last digits do not."""
    random, total = np.random.default_rng(0), 0.0
    for weight in weights:
        norm = float(np.linalg.norm(weight.astype(np.float64))) or 1
        total += np.vdot(weight.astype(np.float64), random.normal(size=weight.shape)) / norm
        total += random.normal() * np.log(norm)
    return float(total)
