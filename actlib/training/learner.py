"""What the loop needs from a model and its data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from .diagnostics import Reading


@dataclass(frozen=True)
class Scores:
    """What the best weights achieve. `errors` are the test set's own standard errors; `details` go to result.json."""

    metrics: dict[str, float]
    errors: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


class Learner(Protocol):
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

    def begin(self, stage: int) -> None:
        """Set up a stage's optimiser, `weights` and `state`."""

    def train(self, epoch: int) -> Iterator[float]:
        """Train for one epoch, in an order that depends on the seed and the epoch alone. Yields each step's loss."""

    def evaluate(self) -> dict[str, float]:
        """The epoch's `train_*` and `eva_*` figures, with `train_loss` and `eva_loss` among them."""

    def probe(self) -> dict[str, Reading]:
        """A look inside each activation."""

    def samples(self) -> list[tuple[str, str]]:
        """Some (reference, prediction) texts to show, where the model writes text."""

    def finish(self, folder: Path) -> Scores:
        """Score the test split, and save the model in the run's folder."""
