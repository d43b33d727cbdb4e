"""Intervals and tests over seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

LEVEL = 0.05


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% t interval. What too few values leave unknown is NaN."""

    mean: float
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Interval":
        count = len(values)
        mean = float(np.mean(values)) if count else math.nan
        half = float(stats.t.ppf(1 - LEVEL / 2, count - 1) * stats.sem(values)) if count > 1 else math.nan
        return cls(mean, mean - half, mean + half, count)


@dataclass(frozen=True)
class Difference:
    """A row minus the baseline, paired by seed. `p` is corrected for the number of rows."""

    interval: Interval
    p: float

    @property
    def is_clear(self) -> bool:
        return self.p < LEVEL


def differences(scores: Mapping[str, Mapping[int, float]], baseline: str) -> dict[str, Difference]:
    """Each row that shares two seeds or more with the baseline, against it. `scores` are by row and seed."""
    base = scores[baseline]
    gaps = {row: [own[seed] - base[seed] for seed in own if seed in base] for row, own in scores.items()}
    gaps = {row: values for row, values in gaps.items() if row != baseline and len(values) > 1}
    corrected = holm([_p_value(values) for values in gaps.values()])
    return {row: Difference(Interval.of(values), p) for (row, values), p in zip(gaps.items(), corrected, strict=True)}


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, in the order given."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1).tolist()


def _p_value(gaps: Sequence[float]) -> float:
    mean, error = float(np.mean(gaps)), float(stats.sem(gaps))
    if error <= 1e-6 * abs(mean):
        # Accuracy moves in steps, so equal gaps happen by chance, and t would be infinite. Only their sign is used.
        return 2.0 ** (1 - len(gaps)) if mean else 1.0
    return float(2 * stats.t.sf(abs(mean) / error, len(gaps) - 1))
