"""The training loop of every run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tensorflow as tf

from .checkpoint import Checkpoint, History
from .learner import Learner, Scores
from .summaries import Summaries

# Diagnostics skip an epoch when they have used more than this share of the time, which only tiny epochs bring about.
DIAGNOSTICS_SHARE = 0.02

Progress = Callable[[float, dict[str, float] | None], None]
"""Told the share of the run that is done and, at an epoch's end, its line of the history."""


@dataclass(frozen=True)
class Outcome:
    history: History
    scores: Scores | None = None
    """None if the run diverged."""
    best_epoch: int | None = None
    layers: dict[str, dict] = field(default_factory=dict)


class Loop:
    """Trains a learner, going on from the checkpoint if there is one."""

    def __init__(self, learner: Learner, checkpoint: Checkpoint, summaries: Summaries, progress: Progress) -> None:
        self.learner, self.checkpoint, self.summaries, self.progress = learner, checkpoint, summaries, progress
        self.history = checkpoint.history()
        self.epochs = sum(learner.stages)
        self.started = time.perf_counter()
        self.diagnosing: list[float] = []

    def run(self, folder: Path) -> Outcome:
        learner, start, best = self.learner, 0, 0
        for stage, epochs in enumerate(learner.stages):
            end = start + epochs
            if epochs and len(self.history) <= end:
                learner.begin(stage)
                if len(self.history) > start:
                    self.checkpoint.restore(learner.state)
                for turn, epoch in enumerate(range(len(self.history), end)):
                    if not self._epoch(epoch, start, compiling=turn == 0):
                        return Outcome(self.history)
                best = self._best(start)
                self.checkpoint.restore_best(best, learner.weights)
            start = end

        scores = learner.finish(folder)
        if not all(map(math.isfinite, scores.metrics.values())):
            return Outcome(self.history)
        self.summaries.figures(scores.metrics, self.epochs)
        self.summaries.samples(learner.samples(), self.epochs)
        scores.metrics[learner.criterion] = self.history[best - 1][learner.criterion]
        if timed := [line["seconds"] for line in self.history if math.isfinite(line["seconds"])]:
            scores.metrics["seconds_per_epoch"] = float(np.median(timed))
        layers = {name: {**r.figures, "theta": r.theta, "shape": r.shape} for name, r in learner.probe().items()}
        return Outcome(self.history, scores, best, layers)

    def _epoch(self, epoch: int, stage_start: int, compiling: bool) -> bool:
        """Train, evaluate and record one epoch. False if it diverged."""
        learner, clock = self.learner, step_clock()
        began, steps = clock(), 0
        for steps, loss in enumerate(learner.train(epoch), 1):
            if not math.isfinite(loss):
                self.history.append({"epoch": epoch + 1, "train_loss": loss})
                return False
            if compiling and steps == 1:
                began = clock()
            self.progress((epoch + min(steps / learner.steps, 1)) / self.epochs, None)
        # The step that compiles counts as an average one.
        seconds = (clock() - began) * steps / (steps - compiling) if steps > compiling else math.nan

        figures = {**learner.evaluate(), "seconds": seconds}
        self.history.append({"epoch": epoch + 1, **figures})
        if not math.isfinite(figures["eva_loss"] + figures[learner.criterion]):
            return False
        self.summaries.figures(figures, epoch + 1)
        self._diagnose(epoch + 1)
        self.checkpoint.save(self.history, self._best(stage_start), learner.weights, learner.state)
        self.progress((epoch + 1) / self.epochs, self.history[-1])
        return True

    def _diagnose(self, epoch: int) -> None:
        began = time.perf_counter()
        if epoch == self.epochs or sum(self.diagnosing[1:]) <= DIAGNOSTICS_SHARE * (began - self.started):
            shown = [weight for weight in self.learner.weights if hasattr(weight, "path") and weight.trainable]
            self.summaries.layers(self.learner.probe(), shown, epoch)
            if epoch < self.epochs:
                self.summaries.samples(self.learner.samples(), epoch)
            self.diagnosing.append(time.perf_counter() - began)  # The first is mostly compilation.

    def _best(self, stage_start: int) -> int:
        """The number of the stage's best epoch; the earliest, if several tie."""
        pick = max if self.learner.higher_is_better else min
        return int(pick(self.history[stage_start:], key=lambda line: line[self.learner.criterion])["epoch"])


def step_clock() -> Callable[[], float]:
    # A run on one thread may share its core with another, and only its own time says what an activation costs.
    alone = tf.config.threading.get_intra_op_parallelism_threads() == 1 and not tf.config.get_visible_devices("GPU")
    return time.process_time if alone else time.perf_counter
