"""How often the verdict names a false winner, and how large a difference it finds, on simulated models.

    python experiments/verdict_simulation.py > results/verdict-simulation.md

It takes about three minutes on one core. Nothing is trained: the scores are drawn, and judged by the reports' own code.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from actlib.metrics import BLOCKS
from actlib.report.markup import Table, markdown
from actlib.report.statistics import LEVEL, Estimate, Luck, holm

SEEDS, SIZES = (2, 3, 5, 10, 20), (50, 200, 1000, 10_000)
STUDIES, STUDIES_FOR_POWER, POWER = 10_000, 1000, 0.8


@dataclass(frozen=True)
class Models:
    """Rows that are equal in the population. For a loss, the first two shares are variances."""

    by_example: float = 0.06
    """The share of examples that a row gets right or wrong by its own nature, whatever the seed."""
    interaction: float = 0.06
    """The share of examples that each run gets right or wrong by chance."""
    by_seed: float = 0.005
    """The standard deviation of a run's true score about its row's."""
    groups: int = 0
    """If not 0, the test set has so many groups of uneven size, and each suits one row more than another."""
    rows: int = 2
    has_jackknife: bool = True
    failing: float = 0
    """The share of runs that fail to learn and score far worse, without diverging."""
    is_lopsided: bool = False
    """For a loss: whether one row alone has rare large errors, and the other the same mean on every example."""


KINDS = {
    "Typical": Models(),
    "The seeds agree exactly": Models(interaction=0, by_seed=0),
    "The seeds matter most": Models(by_example=0, interaction=0.2, by_seed=0.03),
    "The rows seldom disagree": Models(by_example=0.01, interaction=0.01, by_seed=0.001),
    "4 groups": Models(groups=4),
    "10 groups": Models(groups=10),
    "5 groups, and the seeds agree exactly": Models(groups=5, interaction=0, by_seed=0),
    "5 rows": Models(rows=5),
    "Standard errors alone, as actlib 0.1 stored": Models(has_jackknife=False),
}
BEYOND_THE_METHOD = {
    "3 runs in 10 fail to learn": Models(failing=0.3),
    "One row alone has rare large errors": Models(is_lopsided=True),
}
type Metric = Callable[[np.random.Generator, Models, np.ndarray, int, float], np.ndarray]


def accuracy(random: np.random.Generator, models: Models, sizes: np.ndarray, seeds: int, gap: float) -> np.ndarray:
    """Right answers by study, row, seed and block. `sizes` are by study and block. The first row is `gap` worse."""
    always_wrong = 0.05
    easy_share = 1 - models.by_example - models.interaction - always_wrong
    kinds = random.multinomial(sizes, [models.by_example, models.interaction, easy_share, always_wrong])
    own, fickle, easy, _ = np.moveaxis(kinds[:, None, None], -1, 0)
    studies, blocks = sizes.shape
    suits = random.uniform(size=(studies, models.rows, 1, blocks)) if models.groups else 0.5
    right = easy + random.binomial(own, suits, (studies, models.rows, 1, blocks))
    right[:, :1] -= random.binomial(easy, gap / easy_share)
    luck = random.normal(0, models.by_seed, (studies, models.rows, seeds, 1))
    right = right + random.binomial(fickle, np.clip(0.5 + luck / (models.interaction or 1), 0, 1))
    return np.where(random.random(luck.shape) < models.failing, sizes[:, None, None] // 2, right)


def loss(random: np.random.Generator, models: Models, sizes: np.ndarray, seeds: int, gap: float) -> np.ndarray:
    """As `accuracy`, but sums of a loss whose mean is about 1. Each effect is skewed, as a squared error is."""
    count, (studies, blocks) = sizes[:, None, None], sizes.shape

    def effect(variance: float, rows: int, runs: int) -> np.ndarray:
        return np.sqrt(variance / 2) * (random.chisquare(count, (studies, rows, runs, blocks)) - count)

    own = effect(models.by_example, models.rows, 1)
    if models.is_lopsided:
        own[:, 0] = 0
    if models.groups:
        own += count * random.normal(0, models.by_example / 3, own.shape)
    own[:, 0] += gap * count[:, 0]
    luck = random.normal(0, models.by_seed, (studies, models.rows, seeds, 1))
    luck += random.random(luck.shape) < models.failing
    return count * (1 + luck) + effect(1, 1, 1) + own + effect(models.interaction, models.rows, seeds)


def draw(
    metric: Metric, models: Models, seeds: int, size: int, studies: int, gap: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Scores by study, row and seed, and the same with each block left out."""
    random = np.random.default_rng([seeds, size])
    if models.groups:
        shares = random.dirichlet([2] * models.groups, studies)
        sizes = 1 + random.multinomial(size - models.groups, shares)
    else:
        sizes = np.full((studies, BLOCKS), size // BLOCKS)
    sums = metric(random, models, sizes, seeds, gap)
    total = sums.sum(-1, keepdims=True)
    return total[..., 0] / size, (total - sums) / (size - sizes[:, None, None])


def p_values(scores: np.ndarray, jackknife: np.ndarray, has_jackknife: bool = True) -> np.ndarray:
    """By study, each row against the first."""
    test: np.ndarray | Luck
    if has_jackknife:
        by_row = jackknife.mean(2)
        test = by_row[:, 1:] - by_row[:, :1]
    else:
        variances = np.sqrt((jackknife.shape[-1] - 1) * jackknife.var(-1)).mean(-1) ** 2
        test = Luck(variances[:, 1:] + variances[:, :1])
    return holm(Estimate.of_differences(scores[:, 1:] - scores[:, :1], test).p)


def winners(metric: Metric, models: Models, seeds: int, size: int, studies: int = STUDIES, gap: float = 0) -> float:
    """The share of studies in which some row is called better or worse than the first."""
    p = p_values(*draw(metric, models, seeds, size, studies, gap), models.has_jackknife)
    return float((p < LEVEL).any(-1).mean())


def difference_found(metric: Metric, seeds: int, size: int, studies: int = STUDIES_FOR_POWER) -> float:
    """The true difference between two typical rows that is found with the chance `POWER`."""
    low, high = 0.001, 0.8
    for _ in range(9):
        gap = (low * high) ** 0.5
        low, high = (low, gap) if winners(metric, Models(), seeds, size, studies, gap) >= POWER else (gap, high)
    return high


def grid(caption: str, figure: Callable[[int, int], float], digits: int) -> Table:
    lines = [[f"{size:,}", *(f"{100 * figure(seeds, size):.{digits}f}" for seeds in SEEDS)] for size in SIZES]
    return Table(caption, ["Test examples", *(f"{seeds} seeds" for seeds in SEEDS)], lines)


def worst_cases(caption: str, kinds: dict[str, Models]) -> Table:
    lines = [
        [name, metric.__name__]
        + [f"{100 * max(winners(metric, models, seeds, size) for size in SIZES):.1f}" for seeds in SEEDS]
        for name, models in kinds.items()
        for metric in ([loss] if models.is_lopsided else [accuracy, loss])
    ]
    header = ["Models", "Metric", *(f"{seeds} seeds" for seeds in SEEDS)]
    return Table(f"{caption}: false winners, %, at the worst of the test set's sizes", header, lines)


def main() -> None:
    tables = [
        *(grid(f"Typical, {m.__name__}: false winners, %", partial(winners, m, Models()), 1) for m in (accuracy, loss)),
        worst_cases("Each kind", KINDS),
        worst_cases("Beyond the method's assumptions", BEYOND_THE_METHOD),
        grid("Typical, accuracy: the difference found 80% of the time, points", partial(difference_found, accuracy), 1),
        grid("Typical, loss: the difference found 80% of the time, % of the loss", partial(difference_found, loss), 1),
    ]
    typical = ", ".join(f"{name} {value}" for name, value in list(dataclasses.asdict(Models()).items())[:3])
    paragraphs = [
        "From experiments/verdict_simulation.py, which defines the models. Nothing was trained.",
        f"A rate of false winners is of {STUDIES:,} simulated studies, so near 5% its standard error is "
        f"{100 * (LEVEL * (1 - LEVEL) / STUDIES) ** 0.5:.1f} points. A difference that is found is of "
        f"{STUDIES_FOR_POWER:,} studies a step. Typical models have {typical}.",
    ]
    print(markdown("The verdict on simulated models", paragraphs, tables), end="")


if __name__ == "__main__":
    main()
