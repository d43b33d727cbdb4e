"""Trains a study's runs inside a worker or a cluster job. TensorFlow loads in these processes only."""

from __future__ import annotations

import dataclasses
import errno
import json
import os
import platform
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout

from actlib import hardware
from actlib.errors import UserError
from actlib.sheets import sheet_text
from actlib.storage import fingerprint, write_json, write_text
from actlib.tasks.task import Task

from .store import CHECKPOINT, HISTORY, LOCK, RESULT, Run, Study

if TYPE_CHECKING:
    from actlib.training.learner import Learner
    from actlib.training.loop import Outcome, Progress

TIMED_SECONDS = 2


@dataclass(frozen=True)
class Estimate:
    """One run's training time, and its bytes on disk while it trains and once it is finished."""

    seconds: float
    working_bytes: int
    kept_bytes: int


@dataclass(frozen=True)
class Trainer:
    experiment: str
    task: Task
    out: Path
    registrations: list[Callable[[], None]] = field(default_factory=list)
    """Calls that register the user's own activations in this process."""

    def count_gpus(self) -> int:
        import tensorflow as tf

        return len(tf.config.list_physical_devices("GPU"))

    def set_up(self, threads: int, slot: int) -> None:
        """Take this process's share of the machine. Must come before any TensorFlow operation."""
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(min(threads, 2))
        if gpus := tf.config.list_physical_devices("GPU"):
            gpu = gpus[slot % len(gpus)]
            tf.config.set_visible_devices(gpu, "GPU")
            tf.config.experimental.set_memory_growth(gpu, True)
        for register in self.registrations:
            register()

    def define(self, study: Study) -> Study:
        """The study with a fingerprint of each row's activation. Raises `UserError` for one that does not exist."""
        import tensorflow as tf

        from actlib.activations import get

        x = tf.constant(np.linspace(-12.1, 12.3, 97))
        definitions = {}
        for row in study.seeds:
            layer = get(self.task.activation(row), dtype="float64")
            y = layer.value(x, *(weight.value for weight in layer.weights))
            definitions[row] = fingerprint(np.round(y, 7) + 0.0)  # Adding 0 turns -0 into 0.
        return dataclasses.replace(study, definitions=definitions)

    def estimate(self, row: str) -> Estimate:
        """Time a few steps of each stage. Evaluation and checkpoints come on top."""
        learner = self._learner(Run(row, 0))
        seconds, working, kept = 0.0, 0, 0
        for stage, epochs in enumerate(learner.stages):
            if not epochs:
                continue
            learner.begin(stage)
            steps = (loss for epoch in range(100) for loss in learner.train(epoch))
            list(islice(steps, 1))
            began, count = time.perf_counter(), 0
            for count, _ in enumerate(steps, 1):  # noqa: B007
                if time.perf_counter() - began > TIMED_SECONDS:
                    break
            seconds += (time.perf_counter() - began) / count * learner.steps * epochs
            kept, state = (4 * sum(int(np.prod(v.shape)) for v in group) for group in (learner.weights, learner.state))
            working = 2 * (state + kept)  # A new checkpoint is written before the old one goes.
        return Estimate(seconds, working, kept)

    def train(self, run: Run, wait: bool, progress: Progress = lambda done, line: None) -> bool:
        """Finish a run. False if another command is training it and `wait` is off."""
        folder = run.folder(self.out)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / LOCK).acquire(blocking=wait)
        except Timeout:
            return False
        with lock:
            if not run.is_finished(self.out):
                self._record(run, self._outcome(run, progress))
            shutil.rmtree(folder / CHECKPOINT, ignore_errors=True)
        return True

    def _learner(self, run: Run) -> Learner:
        import keras

        from actlib.training.precision import use_precision

        keras.utils.clear_session()
        keras.utils.set_random_seed(run.seed)
        use_precision(self.task.settings.precision)
        return self.task.learner(run.row, run.seed)

    def _outcome(self, run: Run, progress: Progress) -> Outcome:
        import tensorflow as tf

        from actlib.training.checkpoint import Checkpoint
        from actlib.training.loop import Loop
        from actlib.training.summaries import Summaries

        folder, learner = run.folder(self.out), self._learner(run)
        try:
            summaries = Summaries(folder)
            settings = {**run._asdict(), "data": self.task.data.name, **dataclasses.asdict(self.task.settings)}
            summaries.settings(settings, f"{self.out.name}/{run}")
            outcome = Loop(learner, Checkpoint(folder / CHECKPOINT), summaries, progress).run(folder)
            summaries.close()
        except tf.errors.OpError as error:
            # TensorFlow reports the file system's errors as its own.
            for code in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES):
                if os.strerror(code) in error.message:
                    raise OSError(code, os.strerror(code), str(folder)) from error
            if isinstance(error, tf.errors.ResourceExhaustedError):
                raise UserError(f"{run} ran out of memory. Use fewer jobs, or a smaller batch_size.") from error
            raise
        return outcome

    def _record(self, run: Run, outcome: Outcome) -> None:
        import tensorflow as tf

        folder, scores = run.folder(self.out), outcome.scores
        columns = list(outcome.history[0])
        write_text(folder / HISTORY, sheet_text(columns, ([line.get(c) for c in columns] for line in outcome.history)))

        gpus = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.get_visible_devices("GPU")]
        result: dict[str, Any] = {
            "experiment": self.experiment,
            **run._asdict(),
            "diverged": scores is None,
            "epochs": len(outcome.history),
            "best_epoch": outcome.best_epoch,
            **(dataclasses.asdict(scores) if scores else {"metrics": {}, "errors": {}, "details": {}}),
            "layers": outcome.layers,
            "settings": dataclasses.asdict(self.task.settings),
            "data": dataclasses.asdict(self.task.data),
            "versions": {
                "python": platform.python_version(),
                "tensorflow": tf.__version__,
                **{package: version(package) for package in ("actlib", "keras", "numpy")},
            },
            "hardware": {
                "processor": hardware.processor(),
                "threads": tf.config.threading.get_intra_op_parallelism_threads(),
                "gpu": gpus[0].get("device_name") if gpus else None,
            },
        }
        # JSON has no NaN or infinity, which a layer's variance can reach while the loss is still finite.
        write_json(folder / RESULT, json.loads(json.dumps(result), parse_constant=lambda name: None))
