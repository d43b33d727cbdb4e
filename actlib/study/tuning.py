"""The search for a row's learning rate. How far it has come follows from the trials that are finished."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from statistics import fmean

from actlib.errors import UserError

from .results import Result
from .store import LAST_SEED, Run, Study

FACTORS: list[float] = [1 / 300, 1 / 100, 1 / 30, 1 / 10, 1 / 3, 1, 3, 10, 30, 100, 300]
FIRST_FACTORS = slice(3, 8)
TRIAL_SEEDS = (LAST_SEED + 1, LAST_SEED + 2)
MOST_RATES = 100


@dataclass(frozen=True)
class Search:
    scores: dict[float, list[float]]
    """By rising rate, the criterion of each of its trials: NaN for one that diverged."""
    waiting: list[Run]
    """The trials to train next. The search is over when there are none."""
    rate: float | None = None
    """The one that was chosen."""

    @property
    def is_at_an_end(self) -> bool:
        return len(self.scores) > 1 and self.rate in (min(self.scores), max(self.scores))


def search(study: Study, row: str, result_of: Callable[[Run], Result | None]) -> Search:
    """Try the first rates, then further ones for as long as the best lies at an end."""
    given = study.definitions[row].learning_rate
    assert study.tune and given
    if isinstance(study.tune, list):
        ladder, low, high = study.tune, 0, len(study.tune)
    else:
        ladder = [given if factor == 1 else float(f"{given * factor:.3g}") for factor in FACTORS]
        low, high = FIRST_FACTORS.start, FIRST_FACTORS.stop
    sign = 1 if study.metrics[study.criterion].higher_is_better else -1

    while True:
        trials = {Run(row, seed, rate): None for rate in ladder[low:high] for seed in TRIAL_SEEDS}
        results = {trial: result for trial in trials if (result := result_of(trial))}
        scores: dict[float, list[float]] = {}
        for trial, result in results.items():
            scores.setdefault(trial.trial_rate or 0, []).append(result.metrics.get(study.criterion, math.nan))
        if len(results) < len(trials):
            return Search(scores, [trial for trial in trials if trial not in results])

        merits = {rate: sign * fmean(values) for rate, values in scores.items() if not any(map(math.isnan, values))}
        # Of rates that tie, the one nearest to the given. If all diverged, the lowest is the best hope.
        best = max(merits, key=lambda rate: (merits[rate], -abs(math.log(rate / given))), default=ladder[low])
        if best == ladder[low] and low > 0:
            low -= 1
        elif best == ladder[high - 1] and high < len(ladder):
            high += 1
        else:
            return Search(scores, [], best)


def first_trials(tune: bool | list[float]) -> int:
    """How many every row has."""
    rates = len(tune) if isinstance(tune, list) else len(FACTORS[FIRST_FACTORS]) if tune else 0
    return rates * len(TRIAL_SEEDS)


def all_first_trials(study: Study) -> list[Run]:
    return [trial for row in study.rows if study.tune for trial in search(study, row, lambda run: None).waiting]


def checked_tune(tune: bool | Iterable[float]) -> bool | list[float]:
    if isinstance(tune, bool):
        return tune
    rates = list(tune) if isinstance(tune, Iterable) else []
    if not 0 < len(rates) <= MOST_RATES or not all(isinstance(rate, Real) and 0 < rate < math.inf for rate in rates):
        raise UserError(f"tune is True, False, or a list of up to {MOST_RATES} learning rates above 0, not {tune!r}.")
    return sorted({float(f"{rate:g}") for rate in rates})
