"""An MLP on MNIST. A row is an activation (`gelu`), hidden widths (`512-256-128`), or both (`512-256-128+gelu`)."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from actlib.data import mnist
from actlib.errors import UserError
from actlib.settings import Training, within

from .task import Data

if TYPE_CHECKING:
    from actlib.training.learner import Learner

MOST_WEIGHTS = 1_000_000_000


@dataclass(frozen=True, kw_only=True)
class MlpSettings(Training):
    learning_rate: float = within(0.001, 0)
    l2: float = within(0.0001, 0)
    widths: str = "2048-2048-512"
    init: Literal["uniform", "normal", "lecun", "glorot"] = "uniform"
    init_scale: float = within(0.1, 0)
    pixel_scale: float = within(255.0, 1e-6)


@dataclass(frozen=True)
class DigitsTask:
    settings: MlpSettings
    digits: mnist.Digits
    memory = 2.0

    @classmethod
    def load(cls, settings: MlpSettings, data: Path | None, quick: bool, scratch: Path) -> DigitsTask:
        return cls(settings, mnist.sample() if quick and not data else mnist.load(data))

    @property
    def data(self) -> Data:
        return Data(self.digits.name, self.digits.fingerprint, self.digits.is_mnist, kind="images")

    def activation(self, row: str) -> str:
        return self._parse(row)[1]

    def cost(self, row: str) -> float:
        return self._weights(self._parse(row)[0])

    def learner(self, row: str, seed: int) -> Learner:
        from actlib.activations import maker
        from actlib.models.mlp import mlp
        from actlib.training.supervised import Objective, Supervised

        settings, (widths, activation) = self.settings, self._parse(row)
        model = mlp(
            maker(activation),
            widths,
            shape=self.digits.splits["train"].x.shape[1:],
            classes=self.digits.classes,
            init=settings.init,
            init_scale=settings.init_scale,
            pixel_scale=settings.pixel_scale,
            seed=seed,
        )
        objective = Objective.of_classifier(settings.learning_rate, settings.l2)
        return Supervised(model, objective, self.digits.splits, settings, seed)

    def _parse(self, row: str) -> tuple[list[int], str]:
        text, _, activation = row.partition("+") if row[0].isdigit() else (self.settings.widths, "", row)
        if not re.fullmatch(r"[1-9]\d*(-[1-9]\d*)*", text):
            raise UserError(f"Write hidden widths as in 512-256-128, not {text!r}.")
        widths = [int(width) for width in text.split("-")]
        if self._weights(widths) > MOST_WEIGHTS:
            raise UserError(f"The widths {text} make over {MOST_WEIGHTS:,} weights, which is the limit.")
        return widths, activation or "relu"

    def _weights(self, widths: list[int]) -> int:
        return sum(a * b for a, b in pairwise([self.digits.splits["train"].x[0].size, *widths, self.digits.classes]))
