"""Sends runs to Slurm as one job array."""

import pickle
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import submitit
from submitit.helpers import DelayedSubmission

from actlib import hardware
from actlib.console import say
from actlib.errors import UserError, unknown
from actlib.workers.pool import WORKER_ENVIRONMENT, packed

from .store import Run
from .trainer import Trainer

MOST_REQUEUES = 100

# submitit's own names. Any other key is passed to sbatch as --key=value.
GENERAL = ("timeout_min", "mem_gb", "cpus_per_task", "gpus_per_node")
SBATCH = ("partition", "account", "qos", "constraint", "gres", "exclude", "nodelist", "array_parallelism", "comment")


@dataclass(frozen=True)
class Job:
    """One run. The trainer, which may hold a data set, lies in a file that the array's jobs share."""

    trainer: Path

    def __call__(self, run: Run) -> None:
        trainer: Trainer = pickle.loads(self.trainer.read_bytes())
        trainer.set_up(hardware.cores(), 0)
        trainer.train(run, wait=True)

    def checkpoint(self, run: Run) -> DelayedSubmission:
        """What submitit requeues on pre-emption or at the time limit: the same call, which resumes by itself."""
        return DelayedSubmission(self, run)


def submit(trainer: Trainer, runs: list[Run], options: dict[str, str]) -> None:
    options = dict(options)
    cluster = options.pop("cluster", "slurm")
    if cluster not in ("slurm", "local"):
        raise unknown("cluster", cluster, ["slurm", "local"])
    if cluster == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("Slurm's sbatch and srun were not found. Run this on a login node, or use --shard I/N.")

    parameters: dict = {"name": trainer.experiment, "timeout_min": 240, "mem_gb": trainer.task.memory}
    for key, value in options.items():
        if key in (*GENERAL, "array_parallelism") and not value.isdecimal():
            raise UserError(f"--slurm {key} must be a whole number, not {value!r}.")
        if key in GENERAL or key in SBATCH:
            parameters[key if key in GENERAL else f"slurm_{key}"] = int(value) if value.isdecimal() else value
        else:
            parameters.setdefault("slurm_additional_parameters", {})[key] = value

    logs = trainer.out / "slurm"
    logs.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=logs, prefix="array-")).resolve()
    (folder / "trainer.pickle").write_bytes(packed(trainer))
    executor = submitit.AutoExecutor(folder, cluster, slurm_max_num_timeout=MOST_REQUEUES)
    exports = [f"export {name}={value}" for name, value in WORKER_ENVIRONMENT.items()]
    executor.update_parameters(**parameters, slurm_setup=exports)
    try:
        jobs = executor.map_array(Job(folder / "trainer.pickle"), runs)
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from error
    say(f"Sent job {jobs[0].job_id.partition('_')[0]}, with logs in {logs}. Then: actlib report {trainer.out}")
