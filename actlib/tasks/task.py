"""What the runner needs to know of an experiment."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from actlib.metrics import Metric
from actlib.rows import Row
from actlib.settings import Training

if TYPE_CHECKING:
    from actlib.training.learner import Learner

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Data:
    """A data set, as reports describe it."""

    name: str
    fingerprint: str
    is_papers: bool = False
    """Whether it is the paper's own, so that the paper's values belong beside ours."""
    notes: Sequence[str] = ()
    """What a reader of the results must be told."""
    kind: str = "arrays"
    """One of "images", "audio" or "zuco" where `actlib predict` can read new files of it."""
    front_end: dict[str, Any] = field(default_factory=dict)
    """The settings of the prep that made it, which `actlib predict` applies to new files."""

    @classmethod
    def of_manifest(cls, manifest: dict[str, Any]) -> Data:
        return cls(*(manifest[key] for key in ("name", "fingerprint", "is_papers", "notes", "kind", "settings")))


@dataclass(frozen=True)
class Definition:
    """What a row computes, beyond its study's settings and data."""

    parts: Mapping[str, str]
    """Fingerprints by what they cover, such as "the training step". `UNKNOWN` is equal to nothing, not even itself."""
    learning_rate: float | None = None
    """The rate that it was given: for a schedule, the highest."""
    function: str = ""
    """Equal for activations with the same values and slopes, however they are written."""
    drawn_weights: float = 0
    """A number that sums up the starting weights that are random, whose last digits depend on the processor."""

    def difference(self, other: Definition) -> str | None:
        for part, theirs in other.parts.items():
            if UNKNOWN in (ours := self.parts.get(part, theirs), theirs):
                return f"{part} cannot be known to be the same"
            if ours != theirs:
                return f"{part} has changed"
        if not math.isclose(self.drawn_weights, other.drawn_weights, abs_tol=1e-4):
            return "the starting weights have changed"
        return None


class Task(Protocol):
    @property
    def settings(self) -> Training: ...

    @property
    def data(self) -> Data: ...

    @property
    def metrics(self) -> Sequence[Metric]:
        """All that its runs record."""

    @property
    def criterion(self) -> Metric:
        """The figure on eva that picks a run's best epoch, a row's learning rate, and the row to use."""

    @property
    def memory(self) -> float:
        """GiB that a worker needs at most."""

    def row(self, name: str) -> Row:
        """Raises `UserError` if the name is malformed."""

    def cost(self, row: Row) -> float:
        """The row's training time, relative to the other rows'."""

    def define(self, row: Row) -> Definition:
        """Called in a worker. Raises `UserError` if the row cannot be trained."""

    def learner(self, row: Row, seed: int, learning_rate: float | None = None) -> Learner:
        """Called in a worker. Without a `learning_rate`, the row has the one that it was given."""
