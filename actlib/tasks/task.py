"""What the runner needs to know of an experiment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from actlib.errors import UserError, unknown
from actlib.settings import Training

if TYPE_CHECKING:
    from actlib.training.learner import Learner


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


class Task(Protocol):
    @property
    def settings(self) -> Training: ...

    @property
    def data(self) -> Data: ...

    @property
    def memory(self) -> float:
        """GiB that a worker needs at most."""

    def activation(self, row: str) -> str:
        """The name of the row's activation. Raises `UserError` if the row is malformed."""

    def cost(self, row: str) -> float:
        """The row's training time, relative to the other rows'."""

    def learner(self, row: str, seed: int) -> Learner: ...


def split_row(row: str, switches: Sequence[str]) -> tuple[str, set[str]]:
    """`relu+bn+dr` as its activation and its switches."""
    activation, *given = row.split("+")
    for switch in given:
        if switch not in switches:
            raise unknown(f"switch in the row {row}:", switch, switches)
    if (usual := "+".join([activation, *(switch for switch in switches if switch in given)])) != row:
        raise UserError(f"Write the row {row} as {usual}.")
    return activation, set(given)
