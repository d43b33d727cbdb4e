"""Keeps a run's TensorBoard up to date, within a small share of its time."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .learner import Learner, Line, Scores
from .summaries import Summaries

# Diagnostics skip an epoch when they have used more than this share of the time, which only tiny epochs bring about.
DIAGNOSTICS_SHARE = 0.02


class Board:
    def __init__(self, folder: Path, learner: Learner, settings: Mapping[str, Any], name: str) -> None:
        self.learner, self.summaries = learner, Summaries(folder)
        self.summaries.settings(settings, name)
        self.started = time.perf_counter()
        self.diagnosing: list[float] = []

    def epoch(self, line: Line) -> None:
        epoch, is_last = int(line["epoch"]), line["epoch"] == sum(self.learner.stages)
        self.summaries.figures({key: value for key, value in line.items() if key != "epoch"}, epoch)
        began = time.perf_counter()
        if is_last or sum(self.diagnosing[1:]) <= DIAGNOSTICS_SHARE * (began - self.started):
            shown = [weight for weight in self.learner.weights if hasattr(weight, "path") and weight.trainable]
            self.summaries.layers(self.learner.probe(), shown, epoch)
            if not is_last:
                self.summaries.samples(self.learner.samples(), epoch)
            self.diagnosing.append(time.perf_counter() - began)  # The first is mostly compilation.

    def finish(self, scores: Scores, epoch: int) -> dict[str, dict[str, Any]]:
        """Show the best epoch's test scores. Returns what goes on in each of its activations."""
        self.summaries.figures({name: score.value for name, score in scores.metrics.items()}, epoch)
        self.summaries.samples(self.learner.samples(), epoch)
        return {name: {**r.figures, "theta": r.theta, "shape": r.shape} for name, r in self.learner.probe().items()}

    def close(self) -> None:
        self.summaries.close()
