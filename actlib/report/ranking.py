"""How rows fare over several studies, each of which is one task."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, geometric_mean

from .sweep import Sweep, direction
from .verdict import standing


@dataclass(frozen=True)
class Outcome:
    """One row in one task. What is not known is NaN."""

    standing: str
    """As `verdict.standing` gives it, or "baseline", "diverged", "missing" or "not run"."""
    against: str | None = None
    gain: float = math.nan
    """In the task's score, and above 0 where the row is better, whichever way the score runs."""
    margin: float = math.nan
    p: float = math.nan
    rank: float = math.nan
    time: float = math.nan
    """Seconds per epoch, as a multiple of the baseline's."""


@dataclass(frozen=True)
class Summary:
    sweeps: dict[str, Sweep]
    """By the task's name."""
    pages: dict[str, Path]
    """Each task's own report.html."""

    @cached_property
    def outcomes(self) -> dict[str, dict[str, Outcome]]:
        """By row and task."""
        named = [row for sweep in self.sweeps.values() for row in (*_contenders(sweep), *sweep.study.skipped)]
        by_task = {task: dict(_outcomes(sweep)) for task, sweep in self.sweeps.items()}
        return {row: {task: found.get(row, Outcome("not run")) for task, found in by_task.items()} for row in named}

    @cached_property
    def rows(self) -> list[str]:
        """Those that are ranked in the most tasks come first, and then by mean rank."""
        return sorted(self.outcomes, key=lambda row: (-len(ranks := self.ranks(row)), sum(ranks)))

    def ranked_in(self, row: str) -> list[str]:
        return [task for task, each in self.outcomes[row].items() if not math.isnan(each.rank)]

    def ranks(self, row: str) -> list[float]:
        return [self.outcomes[row][task].rank for task in self.ranked_in(row)]

    def mean_rank(self, row: str) -> float:
        return fmean(self.ranks(row) or [math.nan])

    def time(self, row: str) -> float:
        """The geometric mean over the tasks, in which twice as fast and twice as slow cancel."""
        times = [each.time for each in self.outcomes[row].values() if each.time > 0]
        return geometric_mean(times) if times else math.nan


def _contenders(sweep: Sweep) -> list[str]:
    return [row for row in sweep.rows if row != sweep.study.layout.control]


def _outcomes(sweep: Sweep) -> Iterator[tuple[str, Outcome]]:
    sign, score, ranks = direction(sweep.score), sweep.score.name, _ranks(sweep)
    for row in _contenders(sweep):
        against, rank = sweep.study.baseline_of(row), ranks.get(row, math.nan)
        if not sweep.scored(row):
            yield row, Outcome("diverged" if sweep.diverged(row) else "missing", against, rank=rank)
            continue
        time = sweep.time_ratio(row, against or row)
        if against is None:
            yield row, Outcome("baseline", rank=rank, time=time)
        elif each := sweep.differences.get(row):
            gap = each.interval
            yield row, Outcome(standing(sweep, row), against, sign * gap.mean + 0.0, gap.margin, each.p, rank, time)
        else:
            gain = sign * (sweep.mean(row, score) - sweep.mean(against, score))
            yield row, Outcome("", against, gain, rank=rank, time=time)


def _ranks(sweep: Sweep) -> dict[str, float]:
    """By mean score, and rows that tie share their ranks. A row that ever diverged comes after all that never did."""

    def merit(row: str) -> tuple[float, float]:
        mean = direction(sweep.score) * sweep.mean(row, sweep.score.name)
        return len(sweep.scored(row)) / len(sweep.finished(row)), -math.inf if math.isnan(mean) else mean

    merits = {row: merit(row) for row in _contenders(sweep) if sweep.finished(row)}
    if len(merits) < 2:
        return {}
    order = sorted(merits.values(), reverse=True)
    return {row: order.index(own) + (order.count(own) + 1) / 2 for row, own in merits.items()}
