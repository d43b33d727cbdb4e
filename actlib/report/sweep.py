"""A study's finished runs, and the figures that follow from them."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, geometric_mean, mode
from typing import TYPE_CHECKING, Any

from actlib.errors import UserError, unknown
from actlib.metrics import SECONDS, Metric
from actlib.study.results import Result
from actlib.study.store import Run, Study
from actlib.study.tuning import Search, search

from .evidence import Difference, Interval, Measurement
from .shards import Shards, find_studies
from .statistics import holm

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["row", "metric", "paper", "mean", "low", "high", "seeds", "diverged"]


@dataclass(frozen=True)
class Sweep:
    study: Study
    results: dict[Run, Result]
    """The reported runs that are finished, by row and rising seed."""
    folders: dict[Run, Path]
    searches: dict[str, Search]
    """Each row's search for a learning rate, if the study is tuned."""

    @classmethod
    def read(cls, folder: Path) -> Sweep:
        """The study in a folder, joined with its shards in folders below."""
        shards, *others = find_studies([folder])
        if others:
            difference = shards.difference(others[0].first, others[0].study)
            raise UserError(
                f"{shards.first} and {others[0].first} are different studies: in the first, {difference}. "
                "Report on each by itself."
            )
        return cls.of(shards)

    @classmethod
    def of(cls, shards: Shards) -> Sweep:
        def find(run: Run) -> Path | None:
            for out, shard in shards.folders.items():
                if run.row in shard.rows and shard.is_finished(out, run):
                    return shard.folder(out, run)
            return None

        def trial(run: Run) -> Result | None:
            return Result.read(folder, with_history=False) if (folder := find(run)) else None

        study = shards.study
        folders = {run: folder for run in study.runs if (folder := find(run))}
        tuned = [row for row in study.rows if study.tune and study.definitions[row].learning_rate]
        results = {run: Result.read(folder) for run, folder in folders.items()}
        return cls(study, results, folders, {row: search(study, row, trial) for row in tuned})

    @property
    def rows(self) -> list[str]:
        return list(self.study.rows)

    @property
    def missing(self) -> list[Run]:
        return [run for run in self.study.runs if run not in self.results]

    def metric(self, name: str) -> Metric:
        return self.study.metrics.get(name) or Metric(name, name, name)

    @property
    def score(self) -> Metric:
        return self.metric(self.study.layout.score)

    @property
    def criterion(self) -> Metric:
        return self.metric(self.study.criterion)

    def finished(self, row: str) -> list[Result]:
        return [result for run, result in self.results.items() if run.row == row]

    def scored(self, row: str) -> list[Result]:
        """The row's finished runs that did not diverge."""
        return [result for result in self.finished(row) if not result.diverged]

    def diverged(self, row: str) -> int:
        return sum(result.diverged for result in self.finished(row))

    def measurements(self, row: str, metric: str) -> dict[int, Measurement]:
        """By seed, of the runs that have a value."""
        found = {result.seed: Measurement.of_run(result, metric) for result in self.scored(row)}
        return {seed: each for seed, each in found.items() if math.isfinite(each.value)}

    def mean(self, row: str, metric: str) -> float:
        values = [each.value for each in self.measurements(row, metric).values()]
        return fmean(values) if values else math.nan

    def time_ratio(self, row: str, other: str) -> float:
        """The row's seconds per epoch as a multiple of the other's, from runs on the same hardware. NaN without any."""
        ours, theirs = self._seconds(row), self._seconds(other)
        ratios = [fmean(ours[machine]) / fmean(theirs[machine]) for machine in ours if machine in theirs]
        return geometric_mean(ratios) if ratios else math.nan

    def _seconds(self, row: str) -> dict[str, list[float]]:
        by_hardware: dict[str, list[float]] = {}
        for result in self.scored(row):
            if (seconds := result.metrics.get(SECONDS.name, 0)) > 0:
                by_hardware.setdefault(str(result.hardware), []).append(seconds)
        return by_hardware

    def interval(self, row: str, metric: str) -> Interval:
        return Interval.of(list(self.measurements(row, metric).values()))

    def paper(self, row: str, metric: str) -> float | None:
        return self.study.layout.paper.get(row, {}).get(metric)

    def difference(self, row: str, other: str | None) -> Difference | None:
        """In the score, if the two rows share two scored seeds. Its p is not corrected."""
        if other is None:
            return None
        ours, theirs = (self.measurements(name, self.score.name) for name in (row, other))
        if len(seeds := [seed for seed in ours if seed in theirs]) < 2:
            return None
        return Difference.of([ours[seed] for seed in seeds], [theirs[seed] for seed in seeds], other)

    @cached_property
    def differences(self) -> dict[str, Difference]:
        """Each row against its own baseline, with Holm's correction over the rows."""
        found = {row: each for row in self.rows if (each := self.difference(row, self.study.baseline_of(row)))}
        corrected = dict(zip(found, holm([each.p for each in found.values()]).tolist(), strict=True))
        return {row: dataclasses.replace(each, p=corrected[row]) for row, each in found.items()}

    @cached_property
    def learning_rates(self) -> dict[str, float | None]:
        """The rate that each row trained at (most often, if its seeds differ), or will. None where it is not known."""
        rates = {}
        for row in self.rows:
            used = [result.learning_rate for result in self.finished(row)]
            planned = self.searches[row].rate if row in self.searches else self.study.definitions[row].learning_rate
            rates[row] = mode(used) if used else planned
        return rates

    @cached_property
    def weights(self) -> dict[str, int]:
        """How many numbers each row learns, where its runs say."""
        return {run.row: result.weights for run, result in self.results.items() if result.weights is not None}

    @cached_property
    def best(self) -> str | None:
        """The row to use, chosen on eva. The control, or a row that ever diverged, is a last resort."""

        def merit(row: str) -> tuple[bool, bool, float, bool]:
            on_eva = self._merit(self.mean(row, self.criterion.name))
            return row != self.study.layout.control, not self.diverged(row), on_eva, row == self.study.baseline

        return max((row for row in self.rows if self.scored(row)), key=merit, default=None)

    def best_run(self, row: str) -> tuple[Result, Path]:
        """The row's best seed on eva, and that run's folder."""
        if row in self.study.skipped:
            raise UserError(f"The row {row} was not run: {self.study.skipped[row]}")
        if row not in self.rows:
            raise unknown("row", row, self.rows)
        if not (runs := self.scored(row)):
            raise UserError(f"The row {row} has no finished run that did not diverge.")
        best = max(runs, key=lambda run: self._merit(run.metrics.get(self.criterion.name, math.nan)))
        return best, self.folders[Run(row, best.seed)]

    @cached_property
    def lines(self) -> list[list[Any]]:
        """The content of table.csv, under `COLUMNS`. What is not known is None."""
        shown = [metric for metrics in self.study.layout.tables.values() for metric in metrics]
        metrics = dict.fromkeys(shown + sorted({name for result in self.results.values() for name in result.metrics}))
        lines = []
        for row in self.rows:
            for metric in metrics:
                each = self.interval(row, metric)
                numbers = [None if math.isnan(value) else value for value in (each.mean, each.low, each.high)]
                lines.append([row, metric, self.paper(row, metric), *numbers, each.seeds, self.diverged(row)])
        return lines

    @cached_property
    def table(self) -> pd.DataFrame:
        import pandas as pd  # It is slow to import, and a report does not need it.

        return pd.DataFrame(self.lines, columns=COLUMNS).astype(dict.fromkeys(["paper", "mean", "low", "high"], float))

    def _merit(self, on_eva: float) -> float:
        return -math.inf if math.isnan(on_eva) else direction(self.criterion) * on_eva


def direction(metric: Metric) -> int:
    """1 if higher is better, else -1."""
    return 1 if metric.higher_is_better else -1
