"""The CNN on audio. A row is an activation, with +bn for batch norm and +dr for dropout: `relu+bn+dr`."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

from actlib.data.feeds import SPLITS
from actlib.data.records import Records
from actlib.errors import UserError
from actlib.metrics import ACCURACIES, EVA_ACCURACY, LOSSES, SECONDS
from actlib.rows import Row, parse_row
from actlib.settings import Training, within

from .definition import define_table_row
from .task import Data, Definition

if TYPE_CHECKING:
    import keras

    from actlib.training.learner import Learner
    from actlib.training.program import Problem

SWITCHES = ("bn", "dr")


@dataclass(frozen=True, kw_only=True)
class CnnSettings(Training):
    learning_rate: float = within(0.0001, 0)
    l2: float = within(0.0001, 0)
    momentum: float = within(0.9, 0, 1)
    init: Literal["glorot", "lecun", "matched"] = "glorot"


@dataclass(frozen=True)
class ScenesTask:
    settings: CnnSettings
    records: Records
    metrics = (*LOSSES, *ACCURACIES, SECONDS)
    criterion = EVA_ACCURACY

    @property
    def memory(self) -> float:
        patch = self.records.manifest["settings"]
        return 2 + 0.03 * self.settings.batch_size * patch["bands"] * patch["frames"] / 128**2

    @property
    def data(self) -> Data:
        return Data.of_manifest(self.records.manifest)

    def row(self, name: str) -> Row:
        return parse_row(name, SWITCHES)

    def cost(self, row: Row) -> float:
        return 1 + 0.1 * len(row.switches)

    def define(self, row: Row) -> Definition:
        from actlib.activations import maker

        if (activation := maker(row.activation_name)).gated:
            raise UserError(f"{row.name} is a gated unit, which the CNN cannot take. Try it in table2 or eeg.")
        return define_table_row(row, activation, self.settings.learning_rate)

    def learner(self, row: Row, seed: int, learning_rate: float | None = None) -> Learner:
        from actlib.training.supervised import Supervised

        return Supervised(self._problem.program(row.name, partial(self._model, row, seed), seed), seed, learning_rate)

    def _model(self, row: Row, seed: int) -> keras.Model:
        from actlib.activations import maker
        from actlib.models.vgg import vgg
        from actlib.training.update import compile_classifier

        settings, manifest = self.settings, self.records.manifest
        model = vgg(
            maker(row.activation_name),
            batch_norm="bn" in row.switches,
            dropout="dr" in row.switches,
            classes=len(manifest["classes"]),
            mean=manifest["mean"],
            deviation=manifest["deviation"],
            frames=manifest["settings"]["frames"],
            momentum=settings.momentum,
            init=settings.init,
            seed=seed,
        )
        return compile_classifier(model, settings.learning_rate, settings.l2)

    @cached_property
    def _problem(self) -> Problem:
        from actlib.data.patches import Patches
        from actlib.training.clip_scoring import ClipScoring
        from actlib.training.precision import POLICIES
        from actlib.training.program import Problem

        classes, clips = self.records.manifest["classes"], self.records.manifest["clips"]["train"]
        return Problem(
            splits={split: Patches(self.records, split) for split in SPLITS},
            epochs=self.settings.epochs,
            batch_size=self.settings.batch_size,
            policy=POLICIES[self.settings.precision],
            scoring=partial(ClipScoring, classes=classes, commonest=classes.index(max(clips, key=clips.get))),
        )
