"""An output folder: the study that it belongs to, and its runs."""

from __future__ import annotations

import dataclasses
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from actlib.errors import UserError
from actlib.storage import read_json, write_json
from actlib.tasks.task import Data

STUDY, RESULT, HISTORY, CHECKPOINT, LOCK = "study.json", "result.json", "history.csv", "checkpoint", ".lock"
SIGNATURE = b'<meta name="generator" content="actlib">'
LAST_SEED = 999_999
REPORT_FILES = ("table.csv", "table.md", "table.tex", "report.html", "figures")


class Run(NamedTuple):
    row: str
    seed: int

    def __str__(self) -> str:
        return f"{self.row}/seed{self.seed}"

    def folder(self, out: Path) -> Path:
        return out / str(self)

    def is_finished(self, out: Path) -> bool:
        return (self.folder(out) / RESULT).exists()


@dataclass(frozen=True)
class Layout:
    """How a study's results are shown."""

    title: str
    tables: dict[str, list[str]]
    """Each table's caption and metrics."""
    score: str
    """The metric by which rows are compared."""
    baseline: str
    higher_is_better: bool = True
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
    """The content of study.json. With the run folders, it is all that a report needs."""

    name: str
    settings: dict[str, Any]
    data: Data
    layout: Layout
    seeds: dict[str, list[int]]
    """The rows, each with the seeds that were asked for."""
    commands: list[str]
    quick: bool = False
    definitions: dict[str, str] = field(default_factory=dict)
    """A fingerprint of each row's activation, so that an edited function is not mistaken for the old one."""

    @property
    def runs(self) -> list[Run]:
        return [Run(row, seed) for row, seeds in self.seeds.items() for seed in seeds]

    @classmethod
    def read(cls, path: Path) -> Study:
        content = read_json(path)
        try:
            return cls(**{**content, "data": Data(**content["data"]), "layout": Layout(**content["layout"])})
        except (KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged, or was not written by actlib ({error}).") from error

    def difference(self, other: Study) -> str | None:
        """What keeps the other study's runs from being compared with this one's."""
        if self.name != other.name:
            return f"the experiment is {self.name}, not {other.name}"
        if self.quick != other.quick:
            return f"they were made {'with' if self.quick else 'without'} --quick"
        if self.data.fingerprint != other.data.fingerprint:
            ours, theirs = (f"{data.name} [{data.fingerprint}]" for data in (self.data, other.data))
            return f"the data is {ours}, not {theirs}"
        changes = [
            f"{key} is {self.settings.get(key)}, not {other.settings.get(key)}"
            for key in other.settings
            if self.settings.get(key) != other.settings.get(key)
        ]
        changes += [
            f"the activation of {row} computes something else"
            for row, definition in other.definitions.items()
            if self.definitions.get(row, definition) != definition
        ]
        return "; ".join(changes) or None

    def joined(self, other: Study) -> Study:
        """This study with the other's rows and seeds too."""
        rows = {**self.seeds, **other.seeds}
        return dataclasses.replace(
            self,
            layout=other.layout if other.layout.baseline in other.seeds else self.layout,
            seeds={row: sorted({*self.seeds.get(row, []), *other.seeds.get(row, [])}) for row in rows},
            commands=list(dict.fromkeys(self.commands + other.commands)),
            definitions={**self.definitions, **other.definitions},
        )


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    seeds = list(seeds)
    if not seeds or not all(isinstance(seed, Integral) and 0 <= seed <= LAST_SEED for seed in seeds):
        raise UserError(f"Seeds are whole numbers from 0 to {LAST_SEED:,}, such as 0, 1, 2, not {seeds}.")
    return sorted({int(seed) for seed in seeds})


def check_folder(out: Path, study: Study) -> Study:
    """The study that `out` would hold with this one added. Refuses a folder that holds something else."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give a folder for the runs.")
    if not (out / STUDY).exists():
        check_unused(out, map(str, study.runs))
        return study
    before = Study.read(out / STUDY)
    if difference := before.difference(study):
        raise UserError(f"{out} holds runs that differ from these: there, {difference}. Choose another output folder.")
    return before.joined(study)


def check_unused(out: Path, more: Iterable[str] = ()) -> None:
    """Refuse a folder in which the user's own files have the names of ours."""
    taken, page = [name for name in (*REPORT_FILES, *more) if (out / name).exists()], out / "report.html"
    if taken and not (out / STUDY).exists() and not (page.is_file() and SIGNATURE in page.read_bytes()):
        raise UserError(f"{out / taken[0]} is not from actlib, and would be overwritten. Choose another folder.")


def enrol(out: Path, study: Study) -> None:
    """Record that `out` holds this study's runs."""
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / LOCK):
        write_json(out / STUDY, dataclasses.asdict(check_folder(out, study)))


def withdraw_if_untrained(out: Path) -> None:
    """Free a folder in which no epoch was finished, so that the command can be run again with a setting mended."""
    with suppress(OSError, UserError), FileLock(out / LOCK), ExitStack() as locks:
        folders = [folder for run in Study.read(out / STUDY).runs if (folder := run.folder(out)).exists()]
        for folder in folders:
            locks.enter_context(FileLock(folder / LOCK, blocking=False))  # An OSError if another command has the run.
        files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
        if (out / "slurm").exists() or any(not file.name.startswith((LOCK, "events.out.")) for file in files):
            return
        for folder in folders:
            shutil.rmtree(folder)
        (out / STUDY).unlink()
