"""A study, as study.json holds it."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from actlib.errors import UserError
from actlib.metrics import Metric
from actlib.rows import Row
from actlib.storage import read_versioned, write_json
from actlib.tasks.task import Data, Definition

from . import format1

FORMAT = 2
STUDY, RESULT, HISTORY, CHECKPOINT, LOCK = "study.json", "result.json", "history.csv", "checkpoint", ".lock"
LAST_SEED = 999_999


class Run(NamedTuple):
    row: str
    seed: int
    trial_rate: float | None = None
    """Set for a trial, which tries this learning rate on eva and never sees the test split."""

    def __str__(self) -> str:
        return f"{self.row}/{self.leaf}"

    @property
    def leaf(self) -> str:
        """Its folder, inside its row's."""
        return f"seed{self.seed}" if self.trial_rate is None else f"trials/rate{self.trial_rate:g}-seed{self.seed}"


@dataclass(frozen=True)
class Layout:
    """How a study's results are shown."""

    title: str
    tables: dict[str, list[str]]
    """Each table's caption and metrics."""
    score: str
    """The metric by which rows are compared."""
    baseline: str
    plotted: list[str] = field(default_factory=list)
    """The metrics that get a figure, if not just the score."""
    control: str | None = None
    """The row that others must beat for their scores to mean anything."""
    paper: dict[str, dict[str, float]] = field(default_factory=dict)
    misprints: dict[str, list[str]] = field(default_factory=dict)
    """For each row, the metrics whose value the paper misprints."""
    notes: list[str] = field(default_factory=list)
    departures: list[str] = field(default_factory=list)
    """How the study's data and settings differ from the paper's. Unlike notes, they stand on every figure too."""


@dataclass(frozen=True)
class Study:
    """With the run folders, it is all that a report needs."""

    name: str
    settings: dict[str, Any]
    data: Data
    layout: Layout
    metrics: dict[str, Metric]
    criterion: str
    """The metric on eva that picks a run's best epoch, a row's learning rate, and the row to use."""
    rows: dict[str, Row]
    seeds: dict[str, list[int]]
    """For each row, those that were asked for."""
    definitions: dict[str, Definition]
    commands: list[str]
    quick: bool = False
    tune: bool | list[float] = False
    """Whether each row's learning rate is searched for, or the rates to try."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Rows that were asked for and that the model cannot take, each with the reason."""
    unrecorded: dict[str, Any] = field(default_factory=dict)
    """For settings that earlier releases lacked, the value that they had in effect."""

    @property
    def runs(self) -> list[Run]:
        """Those that are reported, which trials are not."""
        return [Run(row, seed) for row, seeds in self.seeds.items() for seed in seeds]

    @property
    def baseline(self) -> str:
        return self.layout.baseline if self.layout.baseline in self.rows else next(iter(self.rows))

    def baseline_of(self, name: str) -> str | None:
        """The row that this one is tested against: if there is one, a row that differs from it in one respect.

        That is the activation (`gelu+bn+dr` against `relu+bn+dr`), or else the rest (`selu+dr` against `selu`).
        """
        if name == self.baseline:
            return None
        row, base = self.rows[name], self.rows[self.baseline]
        wanted = [(base, row), (row, base)]
        for activation, network in wanted:
            for other in self.rows.values():
                same_activation = (other.activation, other.options) == (activation.activation, activation.options)
                same_network = (other.switches, other.settings) == (network.switches, network.settings)
                is_twin = dataclasses.replace(other, name=name, folder=row.folder) == row
                if same_activation and same_network and not is_twin:
                    return other.name
        return base.name

    def folder(self, out: Path, run: Run) -> Path:
        return out / self.rows[run.row].folder / run.leaf

    def is_finished(self, out: Path, run: Run) -> bool:
        return (self.folder(out, run) / RESULT).exists()

    @classmethod
    def read(cls, path: Path) -> Study:
        advice = "Restore it, or choose another output folder: without it, nothing tells how these runs were made."
        format, content = read_versioned(path, FORMAT, advice)
        try:
            content = format1.study(content) if format == 1 else content
            content |= {"data": Data(**content["data"]), "layout": Layout(**content["layout"])}
            for key, kind in {"metrics": Metric, "rows": Row, "definitions": Definition}.items():
                content[key] = {name: kind(**fields) for name, fields in content[key].items()}
            return cls(**content)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged ({error!r}). {advice}") from error

    def write(self, path: Path) -> None:
        write_json(path, dataclasses.asdict(self), FORMAT)

    def difference(self, other: Study) -> str | None:
        """What keeps the other study's runs from being compared with this one's."""
        if self.name != other.name:
            return f"the experiment is {self.name}, not {other.name}"
        if self.quick != other.quick:
            return f"they were made {'with' if self.quick else 'without'} --quick"
        if format1.is_unverifiable(self.definitions) or format1.is_unverifiable(other.definitions):
            return "runs of actlib 0.1 did not record enough of the model and data to be known to be the same"
        if self.data.fingerprint != other.data.fingerprint:
            names = [f"{data.name} [{data.fingerprint}]" for data in (self.data, other.data)]
            return f"the data is {names[0]}, not {names[1]}"
        changes = [] if self.tune == other.tune else [f"tune is {self.tune}, not {other.tune}"]
        ours, theirs = ({**other.unrecorded, **self.settings}, {**self.unrecorded, **other.settings})
        changes += [
            f"{key} is {ours[key]}, not {value}" for key, value in theirs.items() if ours.get(key, value) != value
        ]
        rows: dict[str, list[str]] = {}
        for row, definition in other.definitions.items():
            if row in self.definitions and (change := self.definitions[row].difference(definition)):
                rows.setdefault(change, []).append(row)
        return "; ".join(changes or [f"{change} for {', '.join(names)}" for change, names in rows.items()]) or None

    def joined(self, other: Study) -> Study:
        """This study with the other's rows and seeds too."""
        rows = {**self.rows, **other.rows}
        return dataclasses.replace(
            self,
            data=other.data,
            unrecorded={**self.unrecorded, **other.unrecorded},
            layout=other.layout if other.layout.baseline in other.rows else self.layout,
            metrics={**self.metrics, **other.metrics},
            rows=rows,
            seeds={row: sorted({*self.seeds.get(row, []), *other.seeds.get(row, [])}) for row in rows},
            definitions={**self.definitions, **other.definitions},
            commands=list(dict.fromkeys(self.commands + other.commands)),
            skipped={row: why for row, why in {**self.skipped, **other.skipped}.items() if row not in rows},
        )


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    given = list(seeds) if isinstance(seeds, Iterable) else []
    if not given or not all(isinstance(seed, Integral) and 0 <= seed <= LAST_SEED for seed in given):
        raise UserError(f"Seeds are a list of whole numbers from 0 to {LAST_SEED:,}, such as 0, 1, 2, not {seeds}.")
    return sorted({int(seed) for seed in given})
