"""What a command or a call asks for: the runs, and where and how they are trained."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actlib import devices
from actlib.errors import UserError
from actlib.rows import Row
from actlib.settings import unrecorded
from actlib.tasks.task import Definition, Task

from .store import Layout, Study


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    jobs: int | None = None
    shard: tuple[int, int] = (1, 1)
    """(i, n): every nth run from the ith on, counting from 1."""
    slurm: Mapping[str, Any] | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.jobs is not None and not (isinstance(self.jobs, int) and self.jobs >= 1):
            raise UserError(f"jobs must be a whole number of at least 1, not {self.jobs!r}.")
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise UserError(f"A shard is I of N, with I from 1 to N, not {self.shard[0]} of {self.shard[1]}.")

    @property
    def trains_here(self) -> bool:
        return not self.dry_run and self.slurm is None


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    task: Task
    layout: Layout
    rows: Sequence[Row]
    seeds: Sequence[int]
    command: str
    out: Path
    tune: bool | list[float] = False
    quick: bool = False
    dispatch: Dispatch = Dispatch()
    registrations: Sequence[Callable[[], Any]] = ()
    """Calls that give a new process what the user has set up in this one, such as activations."""
    decisions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """What the task has decided, to be recorded beside its settings."""
    may_move: bool = False
    """Whether a study that `out` would refuse goes to a new folder beside it."""
    has_users_model: bool = False
    """Then the settings do not tell what the model is, and rows that are in the folder already are checked too."""
    skips_gated: bool = False
    """Whether a gated row that the model cannot take is left out, and not refused."""

    def study(self, definitions: Mapping[str, Definition], skipped: Mapping[str, str]) -> Study:
        task, rows = self.task, {row.name: row for row in self.rows if row.name not in skipped}
        return Study(
            name=self.name,
            settings={**dataclasses.asdict(task.settings), **self.decisions},
            data=task.data,
            layout=self.layout,
            metrics={metric.name: metric for metric in task.metrics},
            criterion=task.criterion.name,
            rows=rows,
            seeds={name: list(self.seeds) for name in rows},
            definitions=dict(definitions),
            commands=[self.command],
            quick=self.quick,
            tune=self.tune,
            skipped=dict(skipped),
            unrecorded={
                key: value
                for key, value in unrecorded(type(task.settings), {}).items()
                if value != getattr(type(task.settings), key)
            },
        )


def set_up(registrations: Sequence[Callable[[], Any]], threads: int, slot: int) -> None:
    """Make this process ready to train."""
    devices.take_share(threads, slot)
    for register in registrations:
        register()
