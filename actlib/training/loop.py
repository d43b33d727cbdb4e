"""The training loop of every run. It knows nothing of the test split."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from actlib import devices

from .checkpoint import Checkpoint, History
from .learner import Learner, Line

type Progress = Callable[[float, Line | None], None]
"""Told the share of the run that is done and, at an epoch's end, its line of the history."""


@dataclass(frozen=True)
class Trained:
    history: History
    best_epoch: int | None
    """None if the run diverged."""


def train(learner: Learner, checkpoint: Checkpoint, progress: Progress) -> Trained:
    """Go on from the checkpoint, if there is one, and leave the learner with the weights of its best epoch."""
    history = checkpoint.history() if learner.can_resume else []
    start, best = 0, 0
    for stage, epochs in enumerate(learner.stages):
        end = start + epochs
        if epochs and len(history) <= end:
            goes_on = learner.begin(stage, history[start:])
            if len(history) > start:
                checkpoint.restore(learner.state)
            first = len(history)
            while goes_on and len(history) < end:
                history.append(line := _epoch(learner, len(history), len(history) == first, progress))
                if not math.isfinite(line.get(learner.criterion, math.nan) + line.get("eva_loss", 0)):
                    return Trained(history, None)
                if (best := _best(learner, history[start:])) == len(history):
                    with learner.finalised():
                        checkpoint.keep_best(best, learner.weights)
                goes_on = learner.after_epoch(line)
                if learner.can_resume:
                    checkpoint.save(history, best, learner.state)
                else:
                    checkpoint.forget_all_but(best)
                progress(len(history) / sum(learner.stages), line)
            learner.end()
            best = _best(learner, history[start:])
            checkpoint.restore_best(best, learner.weights)
        start = end
    return Trained(history, best)


def _epoch(learner: Learner, epoch: int, is_first: bool, progress: Progress) -> Line:
    clock = step_clock()
    began, steps = clock(), 0
    first_call: tuple[int, float] | None = None
    for steps, loss in learner.train(epoch):
        if not math.isfinite(loss):
            return {"epoch": epoch + 1, "train_loss": loss}
        first_call = first_call or (steps, clock())
        progress((epoch + min(steps / learner.steps, 1)) / sum(learner.stages), None)
    seconds = clock() - began
    if is_first and first_call and first_call[0] == 1:  # A lone first step may have compiled. It counts as average.
        seconds = (clock() - first_call[1]) * steps / (steps - 1) if steps > 1 else math.nan
    return {"epoch": epoch + 1, **learner.evaluate(), "seconds": seconds}


def _best(learner: Learner, lines: History) -> int:
    """The number of the best epoch; the earliest, if several tie."""
    pick = max if learner.higher_is_better else min
    return int(pick(lines, key=lambda line: line[learner.criterion])["epoch"])


def step_clock() -> Callable[[], float]:
    # A run on one thread may share its core with another, and only its own time says what an activation costs.
    alone = tf.config.threading.get_intra_op_parallelism_threads() == 1 and not devices.has_gpu()
    return time.process_time if alone else time.perf_counter
