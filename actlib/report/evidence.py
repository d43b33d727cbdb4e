"""From runs' scores to intervals: which test-sample figures the runs have decides what an interval covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from actlib.metrics import Score
from actlib.study.results import Result

from .statistics import LEVEL, ROUNDING, Z95, Estimate, Luck


class Coverage(Enum):
    """How the luck of the test sample enters an interval."""

    PAIRED = auto()
    """Block by block, so luck that two rows share cancels."""
    INDEPENDENT = auto()
    """By each run's standard error, as if each row had a test set of its own."""
    UNKNOWN = auto()
    """Not at all, or not in full."""


class Measurement(NamedTuple):
    """One run's value of one metric."""

    value: float
    jackknife: np.ndarray
    error: float

    @classmethod
    def of(cls, score: Score, error: float | None = None) -> Measurement:
        jackknife = np.array(score.jackknife, float)  # A null becomes NaN.
        error = Score(score.value, jackknife.tolist()).error if error is None else error
        return cls(math.nan if score.value is None else score.value, jackknife, error)

    @classmethod
    def of_run(cls, result: Result, metric: str) -> Measurement:
        score = Score(result.metrics.get(metric, math.nan), result.jackknife.get(metric) or [])
        return cls.of(score, result.errors.get(metric))


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% interval. With fewer than two seeds the margin is NaN."""

    mean: float
    margin: float
    seeds: int
    coverage: Coverage

    @classmethod
    def of(cls, runs: Sequence[Measurement]) -> Interval:
        test, coverage = _test_sample(runs)
        estimate = Estimate.of_scores(np.array([run.value for run in runs], float), test)
        return cls(float(estimate.mean), float(estimate.margin()), len(runs), coverage)

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin


@dataclass(frozen=True)
class Difference:
    """A row minus another, over the seeds that both have."""

    against: str
    interval: Interval
    p: float

    @classmethod
    def of(cls, ours: Sequence[Measurement], theirs: Sequence[Measurement], against: str) -> Difference:
        test, coverage = _test_sample(ours, theirs)
        gaps = np.array([one.value - other.value for one, other in zip(ours, theirs, strict=True)], float)
        estimate = Estimate.of_differences(gaps, test)
        interval = Interval(float(estimate.mean), float(estimate.margin()), len(gaps), coverage)
        return cls(against, interval, float(estimate.p))

    @property
    def is_clear(self) -> bool:
        return self.p < LEVEL


def sampling_error(runs: Sequence[Measurement], others: Sequence[Measurement] = ()) -> float:
    """The standard error that the test sample gives the runs' mean, or its difference from the others' mean."""
    test, _ = _test_sample(runs, others)
    if isinstance(test, np.ndarray):
        return Score(0, test.tolist()).error
    return math.sqrt(test.variance) if test else math.nan


def beats(runs: Sequence[Measurement], others: Sequence[Measurement], sign: int) -> bool:
    """Whether these trained models are ahead of the others by more than the luck of the test sample."""
    ours, theirs = (float(np.mean([run.value for run in side])) for side in (runs, others))
    errors = sampling_error(runs, others), sampling_error(runs), 0
    error = next(error for error in errors if math.isfinite(error))
    return sign * (ours - theirs) > max(Z95 * error, ROUNDING * abs(theirs))


def _test_sample(
    runs: Sequence[Measurement], others: Sequence[Measurement] = ()
) -> tuple[np.ndarray | Luck | None, Coverage]:
    """The `test` of an `Estimate`, for the runs' mean less the others' mean."""
    if len({len(run.jackknife) for run in [*runs, *others]}) == 1:
        jackknife = np.mean([run.jackknife for run in runs], axis=0)
        if others:
            jackknife -= np.mean([run.jackknife for run in others], axis=0)
        # A score can be undefined without some block, as AUC is without its only positives. That luck is unknown.
        is_known = np.isfinite(jackknife)
        if is_known.sum() > 1:
            return jackknife[is_known], Coverage.PAIRED if is_known.all() else Coverage.UNKNOWN
    variance = sum(np.mean([run.error for run in side]) ** 2 for side in (runs, others) if side)
    return (Luck(variance), Coverage.INDEPENDENT) if runs and math.isfinite(variance) else (None, Coverage.UNKNOWN)
