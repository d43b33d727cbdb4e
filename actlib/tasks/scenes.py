"""The CNN on audio. A row is an activation, with +bn for batch norm and +dr for dropout: `relu+bn+dr`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from actlib.data.feeds import SPLITS
from actlib.data.records import Records
from actlib.settings import Training, within

from .task import Data, split_row

if TYPE_CHECKING:
    from actlib.training.learner import Learner

SWITCHES = ("bn", "dr")


@dataclass(frozen=True, kw_only=True)
class CnnSettings(Training):
    learning_rate: float = within(0.0001, 0)
    l2: float = within(0.0001, 0)
    momentum: float = within(0.9, 0, 1)
    init: Literal["glorot", "lecun"] = "glorot"


@dataclass(frozen=True)
class ScenesTask:
    settings: CnnSettings
    records: Records

    @property
    def memory(self) -> float:
        patch = self.records.manifest["settings"]
        return 2 + 0.03 * self.settings.batch_size * patch["bands"] * patch["frames"] / 128**2

    @property
    def data(self) -> Data:
        return Data.of_manifest(self.records.manifest)

    def activation(self, row: str) -> str:
        return split_row(row, SWITCHES)[0]

    def cost(self, row: str) -> float:
        return 1 + 0.1 * len(split_row(row, SWITCHES)[1])

    def learner(self, row: str, seed: int) -> Learner:
        from actlib.activations import maker
        from actlib.data.patches import Patches
        from actlib.models.vgg import vgg
        from actlib.training.supervised import Objective, Supervised

        settings, manifest = self.settings, self.records.manifest
        activation, switches = split_row(row, SWITCHES)
        model = vgg(
            maker(activation),
            batch_norm="bn" in switches,
            dropout="dr" in switches,
            classes=len(manifest["classes"]),
            mean=manifest["mean"],
            deviation=manifest["deviation"],
            frames=manifest["settings"]["frames"],
            momentum=settings.momentum,
            init=settings.init,
            seed=seed,
        )
        objective = Objective.of_classifier(settings.learning_rate, settings.l2)
        splits = {split: Patches(self.records, split) for split in SPLITS}
        return Supervised(model, objective, splits, settings, seed, manifest["classes"])
