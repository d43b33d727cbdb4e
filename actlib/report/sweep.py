"""The finished runs under a folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from actlib.errors import UserError
from actlib.storage import read_json
from actlib.study.store import HISTORY, RESULT, STUDY, Run, Study

from .statistics import Difference, Interval, differences

COLUMNS = ["row", "metric", "paper", "mean", "low", "high", "seeds", "diverged"]


def study_files(folder: Path) -> list[Path]:
    """Those in and below the folder, the outermost first."""
    if files := sorted(folder.rglob(STUDY), key=lambda file: (len(file.parts), file)):
        return files
    raise UserError(f"There is no {STUDY} in or below {folder}. Give the output folder of `actlib run`.")


@dataclass(frozen=True)
class Result:
    """A run's result.json and history.csv."""

    seed: int
    diverged: bool
    metrics: dict[str, float]
    errors: dict[str, float]
    details: dict[str, Any]
    layers: dict[str, dict[str, Any]]
    versions: dict[str, str]
    hardware: dict[str, Any]
    history: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> "Result":
        content = read_json(folder / RESULT)
        try:
            content["history"] = pd.read_csv(folder / HISTORY)
            return cls(**{name: content[name] for name in cls.__dataclass_fields__})
        except (KeyError, ValueError, FileNotFoundError) as error:
            raise UserError(
                f"The run in {folder} is damaged ({error!r}). Delete the folder to train it anew."
            ) from error


@dataclass(frozen=True)
class Sweep:
    study: Study
    results: dict[Run, Result]

    @classmethod
    def read(cls, folder: Path) -> "Sweep":
        """The study in a folder, joined with its shards in folders below."""
        files = study_files(folder)
        study, results = Study.read(files[0]), {}
        for file in files:
            shard = Study.read(file)
            if difference := study.difference(shard):
                if files[0].parent == folder:
                    continue  # Another study that happens to lie inside this one's folder.
                raise UserError(
                    f"{files[0].parent} and {file.parent} are different studies: in the first, {difference}. "
                    "Report on each by itself."
                )
            study = study.joined(shard)
            for run in shard.runs:
                if run not in results and run.is_finished(file.parent):
                    results[run] = Result.read(run.folder(file.parent))
        return cls(study, results)

    @property
    def rows(self) -> list[str]:
        return list(self.study.seeds)

    @property
    def baseline(self) -> str:
        return self.study.layout.baseline if self.study.layout.baseline in self.rows else self.rows[0]

    @property
    def missing(self) -> list[Run]:
        return [run for run in self.study.runs if run not in self.results]

    def scored(self, row: str) -> list[Result]:
        """The row's finished runs that did not diverge."""
        runs = sorted(run for run in self.results if run.row == row)
        return [self.results[run] for run in runs if not self.results[run].diverged]

    def diverged(self, row: str) -> int:
        return sum(result.diverged for run, result in self.results.items() if run.row == row)

    def values(self, row: str, metric: str) -> dict[int, float]:
        return {result.seed: result.metrics[metric] for result in self.scored(row) if metric in result.metrics}

    def interval(self, row: str, metric: str) -> Interval:
        return Interval.of(list(self.values(row, metric).values()))

    def sampling_error(self, row: str, metric: str) -> float:
        """The standard error that comes from the size of the test set."""
        return Interval.of([run.errors[metric] for run in self.scored(row) if metric in run.errors]).mean

    def paper(self, row: str, metric: str) -> float | None:
        return self.study.layout.paper.get(row, {}).get(metric)

    @cached_property
    def differences(self) -> dict[str, Difference]:
        return differences({row: self.values(row, self.study.layout.score) for row in self.rows}, self.baseline)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The content of table.csv."""
        shown = [metric for metrics in self.study.layout.tables.values() for metric in metrics]
        metrics = dict.fromkeys(shown + sorted({name for result in self.results.values() for name in result.metrics}))
        lines = [
            (row, metric, self.paper(row, metric), *vars(self.interval(row, metric)).values(), self.diverged(row))
            for row in self.rows
            for metric in metrics
        ]
        return pd.DataFrame(lines, columns=COLUMNS).astype({"paper": float})
