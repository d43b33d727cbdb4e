"""Sends runs to Slurm as one job array."""

import pickle
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from submitit.helpers import DelayedSubmission

from actlib import hardware
from actlib.console import say
from actlib.errors import UserError
from actlib.workers.pool import packed

from .plan import set_up
from .runs import Trainer
from .sbatch import executor
from .store import Run


@dataclass(frozen=True)
class Job:
    """One run. The trainer, which may hold a data set, lies in a file that the array's jobs share."""

    file: Path

    def __call__(self, run: Run) -> None:
        with self.file.open("rb") as file:
            set_up(pickle.load(file), hardware.cores(), 0)
            trainer: Trainer = pickle.load(file)
        trainer.finish(run)

    def checkpoint(self, run: Run) -> DelayedSubmission:
        """What submitit requeues on pre-emption or at the time limit: the same call, which resumes by itself."""
        return DelayedSubmission(self, run)


def submit(
    trainer: Trainer, registrations: Sequence[Callable[[], Any]], runs: list[Run], options: Mapping[str, Any]
) -> None:
    """Trials come first in the array. A run that starts before its row's are finished helps with them."""
    logs = trainer.out / "slurm"
    folder = logs / f"array-{uuid.uuid4().hex[:8]}"
    cluster = executor(folder, options, trainer.study.name, trainer.task.memory)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "trainer.pickle").write_bytes(packed(registrations) + packed(trainer))
    try:
        jobs = cluster.map_array(Job(folder / "trainer.pickle"), runs)
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from error
    say(f"Sent job {jobs[0].job_id.partition('_')[0]}, with logs in {logs}. Then: actlib report {trainer.out}")
