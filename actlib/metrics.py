"""What a score is called, how it is written, and which way is better."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

BLOCKS = 50
"""The most parts that a test set is cut into for the jackknife."""


@dataclass(frozen=True)
class Metric:
    name: str
    """Its key in result.json, history.csv and table.csv."""
    label: str
    """As a column's heading."""
    phrase: str
    """Inside a sentence."""
    format: str = ".4g"
    higher_is_better: bool | None = None

    def text(self, value: float, sign: str = "") -> str:
        return "" if math.isnan(value) else f"{value:{sign}{self.format}}"

    @classmethod
    def of_splits(cls, name: str, higher_is_better: bool | None, percent: bool = False) -> list[Metric]:
        """`train_<name>`, `eva_<name>` and `test_<name>`."""
        words = name.replace("_", " ")
        heading = "%" if name == "accuracy" and percent else f"{words} %" if percent else words
        return [
            cls(
                f"{split}_{name}",
                f"{title} {heading}",
                f"{split} {words}",
                ".2f" if percent else ".4g",
                higher_is_better,
            )
            for split, title in (("train", "Train"), ("eva", "Eva."), ("test", "Test"))
        ]


@dataclass(frozen=True)
class Score:
    """A metric's value on the test set."""

    value: float
    jackknife: Sequence[float] = field(default_factory=list)
    """The value with each block of the test set left out in turn. All runs of a study have the same blocks."""

    @property
    def error(self) -> float:
        """The standard error that comes from the choice of test examples."""
        count = len(self.jackknife)
        return math.sqrt((count - 1) * np.var(self.jackknife)) if count > 1 else math.nan


def blocks_of(groups: np.ndarray, most: int = BLOCKS, contiguous: bool = False) -> np.ndarray:
    """Each example's block. A group stays in one block, since its examples are not independent.

    Groups are dealt at random, or a set that is sorted by class would have blocks of one class.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    count = len(first)
    place = np.argsort(np.argsort(first)) if contiguous else np.random.default_rng(0).permutation(count)
    return (place * min(most, count) // count)[group]


SECONDS = Metric("seconds_per_epoch", "s/epoch", "seconds per epoch", ".3g", False)
LOSSES = Metric.of_splits("loss", False)
ACCURACIES = [
    *Metric.of_splits("accuracy", True, percent=True),
    Metric("class_accuracy", "Class mean %", "class accuracy", ".2f", True),
]
EVA_LOSS, EVA_ACCURACY = LOSSES[1], ACCURACIES[1]
TEXT_SCORES = [
    *(Metric(f"bleu{n}", f"BLEU-{n}", f"BLEU-{n}", ".4f", True) for n in range(1, 5)),
    *(
        Metric(f"rouge{kind}_{part.lower()}", f"ROUGE-{kind} {part}", f"ROUGE-{kind} {part}", ".4f", True)
        for kind in "12L"
        for part in "PRF"
    ),
    Metric("shuffled_bleu1", "BLEU-1, shuffled", "BLEU-1 on shuffled inputs", ".4f"),
    Metric("distinct", "Distinct", "distinct sentences", ".0f"),
]
