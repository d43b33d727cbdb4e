"""Trains a study's runs inside a worker or a cluster job. TensorFlow loads in these processes only."""

import dataclasses
import errno
import math
import os
import platform
import shutil
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

import actlib
from actlib import devices
from actlib.errors import UserError
from actlib.tasks.task import Task
from actlib.workers import progress

from . import tuning
from .results import Result
from .store import CHECKPOINT, LOCK, Run, Study

if TYPE_CHECKING:
    from actlib.training.learner import Learner, Line, Scores
    from actlib.training.loop import Trained

SECONDS_BETWEEN_REPORTS = 0.25


@dataclass(frozen=True)
class Trainer:
    task: Task
    study: Study
    out: Path

    def finish(self, run: Run, wait: bool = True, is_shown: bool = True) -> Result | None:
        """The run's result. None if another process is training it and `wait` is off."""
        rate = run.trial_rate or self._learning_rate(run.row)
        folder = self.study.folder(self.out, run)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / LOCK).acquire(blocking=wait)
        except Timeout:
            return None
        with lock:
            if not self.study.is_finished(self.out, run):
                with _in_plain_words(run, folder):
                    self._train(run, rate, folder, is_shown).write(folder)
            shutil.rmtree(folder / CHECKPOINT, ignore_errors=True)
        return Result.read(folder, with_history=run.trial_rate is None)

    def _learning_rate(self, row: str) -> float | None:
        """Any trials that the search still lacks are trained here, so runs can start in any order, on any node."""
        if not self.study.tune:
            return self.study.definitions[row].learning_rate
        while (search := tuning.search(self.study, row, self._trial)).waiting:
            if not any([self.finish(trial, wait=False, is_shown=False) for trial in search.waiting]):  # noqa: C419
                self.finish(search.waiting[0], is_shown=False)
        return search.rate

    def _trial(self, run: Run) -> Result | None:
        if not self.study.is_finished(self.out, run):
            return None
        return Result.read(self.study.folder(self.out, run), with_history=False)

    def _train(self, run: Run, rate: float | None, folder: Path, is_shown: bool) -> Result:
        from actlib.training.board import Board
        from actlib.training.checkpoint import Checkpoint
        from actlib.training.loop import train

        learner = self.task.learner(self.study.rows[run.row], run.seed, rate)
        settings = dataclasses.asdict(self.task.settings)
        board, reported_at = None, {True: 0.0, False: 0.0}  # Of an epoch's end, and of steps within one.
        if run.trial_rate is None:
            shown = {"row": run.row, "seed": run.seed, "data": self.task.data.name, **settings, "learning_rate": rate}
            board = Board(folder, learner, shown, f"{self.out.name}/{run}")

        def on_progress(done: float, line: Line | None) -> None:
            if board and line:
                board.epoch(line)
            if is_shown and time.monotonic() - reported_at[bool(line)] > SECONDS_BETWEEN_REPORTS:
                reported_at[bool(line)] = time.monotonic()
                progress.report(done, line)

        trained = train(learner, Checkpoint(folder / CHECKPOINT), on_progress)
        scores, layers = None, {}
        if board and trained.best_epoch:
            scores = learner.finish(folder)
            layers = board.finish(scores, len(trained.history))
        if board:
            board.close()
        return self._result_of(run, rate, learner, trained, scores, layers)

    def _result_of(
        self, run: Run, rate: float | None, learner: Learner, trained: Trained, scores: Scores | None, layers: dict
    ) -> Result:
        tested, history = scores.metrics if scores else {}, trained.history
        score = tested.get(self.study.layout.score)
        diverged = not trained.best_epoch or (score is not None and not math.isfinite(score.value))
        metrics = {}
        if trained.best_epoch and not diverged:
            best = history[trained.best_epoch - 1]
            metrics = {name: score.value for name, score in tested.items()}
            metrics |= {name: value for name, value in best.items() if name.startswith("eva_")}
            if timed := [line["seconds"] for line in history if math.isfinite(line["seconds"])]:
                metrics["seconds_per_epoch"] = statistics.median(timed)
        sampled = {name: score for name, score in tested.items() if math.isfinite(score.error)}
        return Result(
            experiment=self.study.name,
            row=run.row,
            seed=run.seed,
            learning_rate=rate,
            weights=learner.size,
            diverged=diverged,
            epochs=len(history),
            best_epoch=trained.best_epoch,
            metrics=metrics,
            errors={name: score.error for name, score in sampled.items()},
            jackknife={name: list(score.jackknife) for name, score in sampled.items()},
            floors={name: s for name, s in scores.floors.items() if math.isfinite(s.value)} if scores else {},
            marks=scores.marks if scores else [],
            details=scores.details if scores else {},
            layers=layers,
            settings=dataclasses.asdict(self.task.settings),
            data=dataclasses.asdict(self.task.data),
            versions=_versions(),
            hardware=devices.record(),
            history=history,
        )


@cache
def _versions() -> dict[str, str]:
    import keras
    import numpy
    import tensorflow

    packages = tensorflow, actlib, keras, numpy
    return {"python": platform.python_version(), **{package.__name__: package.__version__ for package in packages}}


@contextmanager
def _in_plain_words(run: Run, folder: Path) -> Iterator[None]:
    """TensorFlow reports the file system's errors, and a lack of memory, as its own."""
    import tensorflow as tf

    try:
        yield
    except tf.errors.OpError as error:
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES):
            if os.strerror(code) in error.message:
                raise OSError(code, os.strerror(code), str(folder)) from error
        if isinstance(error, tf.errors.ResourceExhaustedError):
            raise UserError(f"{run} ran out of memory. Use fewer jobs, or a smaller batch_size.") from error
        raise
