"""What the loop needs from a model and its data."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from actlib.metrics import Score

from .diagnostics import Reading

CONSTANT_GUESS = "a constant guess"

type Line = dict[str, float]
"""One epoch of a run's history."""


@dataclass(frozen=True)
class Scores:
    """What the best weights achieve on the test split. The other fields are those of `Result`."""

    metrics: dict[str, Score]
    floors: dict[str, Score] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    marks: list[str] = field(default_factory=list)


class Learner(ABC):
    stages: Sequence[int]
    """The epochs of each stage. Each stage ends on the weights of its best epoch."""

    steps: int
    """Steps in an epoch."""

    criterion: str
    """The key of `evaluate` that picks the best epoch, and which way is better."""
    higher_is_better: bool

    weights: list[Any]
    """The variables that the current stage changes in the model."""

    state: list[Any]
    """Those, and all others that resuming needs: the optimiser's, and dropout's seeds."""

    size: int
    """How many numbers it learns, apart from a pretrained part that is the same in every row."""

    can_resume = True
    """Off if it has state that a checkpoint cannot hold. An interrupted run then starts again."""

    @abstractmethod
    def begin(self, stage: int, history: Sequence[Line] = ()) -> bool:
        """Set up a stage's optimiser, `weights` and `state`. False if the stage's `history` shows it to be over."""

    @abstractmethod
    def train(self, epoch: int) -> Iterator[tuple[int, float]]:
        """Train for one epoch, in an order that depends on the seed and the epoch alone.

        Yields the number of steps so far and the loss: now and then, and after the last step.
        """

    @abstractmethod
    def evaluate(self) -> Line:
        """The epoch's `train_*` and `eva_*` figures."""

    def finalised(self) -> AbstractContextManager[None]:
        """Inside it, `weights` are what they would be if training ended now."""
        return nullcontext()

    def after_epoch(self, line: Line) -> bool:
        """False if the stage is to end early."""
        return True

    def end(self) -> None:  # noqa: B027
        """The stage has had its last epoch."""

    @abstractmethod
    def probe(self) -> dict[str, Reading]:
        """A look inside each activation."""

    def samples(self) -> list[tuple[str, str]]:
        """Some (reference, prediction) texts to show, where the model writes text."""
        return []

    @abstractmethod
    def finish(self, folder: Path) -> Scores:
        """Score the test split, and save the model in the run's folder."""
