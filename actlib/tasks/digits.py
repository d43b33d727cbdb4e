"""An MLP on MNIST. A row is an activation (`gelu`), hidden widths (`512-256-128`), or both (`512-256-128+gelu`)."""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from actlib.data import mnist
from actlib.data.framing import digit_box
from actlib.errors import UserError
from actlib.metrics import ACCURACIES, EVA_ACCURACY, LOSSES, SECONDS, blocks_of
from actlib.rows import Row, parse_row
from actlib.settings import Training, within

from .definition import define_table_row
from .task import Data, Definition

if TYPE_CHECKING:
    import keras

    from actlib.training.learner import Learner
    from actlib.training.program import Problem

MOST_WEIGHTS = 1_000_000_000


@dataclass(frozen=True, kw_only=True)
class MlpSettings(Training):
    learning_rate: float = within(0.001, 0)
    l2: float = within(0.0001, 0)
    widths: str = "2048-2048-512"
    init: Literal["uniform", "normal", "lecun", "glorot", "matched"] = "uniform"
    init_scale: float = within(0.1, 0)
    pixel_scale: float = within(255.0, 1e-6)


@dataclass(frozen=True)
class DigitsTask:
    settings: MlpSettings
    digits: mnist.Digits
    memory = 2.0
    metrics = (*LOSSES, *ACCURACIES, SECONDS)
    criterion = EVA_ACCURACY

    @classmethod
    def load(cls, settings: MlpSettings, data: Path | None, quick: bool, scratch: Path) -> DigitsTask:
        return cls(settings, mnist.sample() if quick and not data else mnist.load(data))

    @cached_property
    def data(self) -> Data:
        digits, front_end = self.digits, {"box": digit_box(self.digits.splits["train"].x)}
        return Data(digits.name, digits.fingerprint, digits.is_mnist, kind="images", front_end=front_end)

    def row(self, name: str) -> Row:
        row = parse_row(name, has_widths=True)
        if self.cost(row) > MOST_WEIGHTS:
            raise UserError(f"The row {name} has over {MOST_WEIGHTS:,} weights, which is the limit.")
        return row

    def cost(self, row: Row) -> float:
        sizes = [self.digits.splits["train"].x[0].size, *self._widths(row), self.digits.classes]
        return sum(a * b for a, b in pairwise(sizes))

    def define(self, row: Row) -> Definition:
        from actlib.activations import maker

        return define_table_row(row, maker(row.activation_name), self.settings.learning_rate)

    def learner(self, row: Row, seed: int, learning_rate: float | None = None) -> Learner:
        from actlib.training.supervised import Supervised

        return Supervised(self._problem.program(row.name, partial(self._model, row, seed), seed), seed, learning_rate)

    def _model(self, row: Row, seed: int) -> keras.Model:
        from actlib.activations import maker
        from actlib.models.mlp import mlp
        from actlib.training.update import compile_classifier

        settings = self.settings
        model = mlp(
            maker(row.activation_name),
            self._widths(row),
            shape=self.digits.splits["train"].x.shape[1:],
            classes=self.digits.classes,
            init=settings.init,
            init_scale=settings.init_scale,
            pixel_scale=settings.pixel_scale,
            seed=seed,
        )
        return compile_classifier(model, settings.learning_rate, settings.l2)

    @cached_property
    def _problem(self) -> Problem:
        from actlib.training.precision import POLICIES
        from actlib.training.program import Problem
        from actlib.training.scoring import KerasScoring

        splits = self.digits.splits
        shares = np.bincount(splits["train"].y, minlength=self.digits.classes) / len(splits["train"])
        return Problem(
            splits=splits,
            epochs=self.settings.epochs,
            batch_size=self.settings.batch_size,
            policy=POLICIES[self.settings.precision],
            scoring=partial(KerasScoring, blocks=blocks_of(np.arange(len(splits["test"]))), guess=[shares]),
        )

    def _widths(self, row: Row) -> list[int]:
        text = row.settings.get("widths", self.settings.widths)
        if not re.fullmatch(r"[1-9]\d*(-[1-9]\d*)*", text):
            raise UserError(f"Write hidden widths as in 512-256-128, not {text!r}.")
        return [int(width) for width in text.split("-")]
