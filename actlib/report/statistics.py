"""Intervals and tests that cover both the luck of training and the luck of the test sample.

Leading axes of the arrays are separate cases, so a simulation can put thousands through the code of one report.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

LEVEL = 0.05
Z95 = 1.96
SMALLEST_P = 1e-12
ROUNDING = 1e-5
"""Scores that agree to this share of their size are equal: float32 sums tell no more."""


class Luck(NamedTuple):
    """What one source of chance adds to the variance of a mean."""

    variance: Any
    freedom: float = math.inf
    """The degrees of freedom of that variance."""

    @classmethod
    def of_seeds(cls, values: np.ndarray) -> Luck:
        count = values.shape[-1]
        return cls(values.var(-1, ddof=1) / count, count - 1) if count > 1 else cls(math.nan)

    @classmethod
    def of_blocks(cls, jackknife: np.ndarray, difference: Any = 0) -> Luck:
        """The jackknife's variance, as if the test set had one more block that is as unusual as any.

        Without that block, a few examples or groups that happen to lean the same way would make a winner. If a
        `difference` is measured, a block that shows none of it also counts as unusual.
        """
        count = jackknife.shape[-1]
        squares = (jackknife - jackknife.mean(-1, keepdims=True)) ** 2
        shrink = (count - 1) / count
        unusual = np.maximum(shrink**2 * squares.max(-1), (difference / count) ** 2)
        return cls(shrink * squares.sum(-1) + unusual, count - 1)


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds. What too few seeds leave unknown is NaN."""

    mean: Any
    luck: Sequence[Luck]

    @classmethod
    def of_scores(cls, values: np.ndarray, test: np.ndarray | Luck | None = None) -> Estimate:
        """`values` are by seed. `test` is their mean with each block left out, or else what is known of its luck."""
        if not values.size:
            return cls(math.nan, [Luck(math.nan)])
        test = Luck.of_blocks(test) if isinstance(test, np.ndarray) else test
        return cls(values.mean(-1), [Luck.of_seeds(values), *([test] if test else [])])

    @classmethod
    def of_differences(cls, gaps: np.ndarray, test: np.ndarray | Luck | None = None) -> Estimate:
        """As `of_scores`, for one row minus another."""
        mean, seeds = gaps.mean(-1), Luck.of_seeds(gaps)
        test = Luck.of_blocks(test, mean) if isinstance(test, np.ndarray) else test or Luck(0)
        # A coarse score can show no spread at all by chance. Then one more seed is taken to show no difference.
        is_flat = seeds.variance + test.variance <= (ROUNDING * mean) ** 2
        variance = np.where(is_flat, (mean / gaps.shape[-1]) ** 2, seeds.variance)
        return cls(mean, [Luck(variance, seeds.freedom), test])

    def margin(self, level: Any = LEVEL) -> Any:
        """Half the interval's width, by Banerjee's rule: each variance has its own t quantile.

        Welch's pooled degrees of freedom would be too bold when two seeds happen to lie close together.
        """
        return np.sqrt(sum(stdtrit(luck.freedom, level / 2) ** 2 * luck.variance for luck in self.luck))

    @property
    def p(self) -> Any:
        """The level at which the interval just reaches 0, found by bisection."""
        low, high = np.full(np.shape(self.mean), math.log(SMALLEST_P)), np.zeros(np.shape(self.mean))
        for _ in range(20):
            middle = (low + high) / 2
            is_clear = self.margin(np.exp(middle)) < np.abs(self.mean)
            low, high = np.where(is_clear, low, middle), np.where(is_clear, middle, high)
        return np.exp(high)


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down correction along the last axis, in the order given."""
    p = np.asarray(p_values, float)
    order, corrected = np.argsort(p), np.empty_like(p)
    rising = np.maximum.accumulate(np.sort(p) * np.arange(p.shape[-1], 0, -1), axis=-1)
    np.put_along_axis(corrected, order, np.minimum(rising, 1), axis=-1)
    return corrected
