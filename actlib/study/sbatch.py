"""Turns the user's Slurm options into a submitit executor, which writes the sbatch script."""

import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import submitit

from actlib.errors import UserError, unknown
from actlib.workers.pool import WORKER_ENVIRONMENT

MOST_REQUEUES = 100
MINUTES = 240

# The options that submitit acts on, with its names for them. Any other is passed to sbatch as --key=value.
COUNTS = {
    "timeout_min": "timeout_min",
    "mem_gb": "mem_gb",
    "cpus_per_task": "cpus_per_task",
    "gpus_per_node": "gpus_per_node",
    "array_parallelism": "slurm_array_parallelism",
}
# The ways to ask for memory, of which Slurm takes only one, with the variable that each sets in the job.
MEMORY = {
    "mem_gb": "SLURM_MEM_PER_NODE",
    "mem": "SLURM_MEM_PER_NODE",
    "mem_per_cpu": "SLURM_MEM_PER_CPU",
    "mem_per_gpu": "SLURM_MEM_PER_GPU",
}


def executor(folder: Path, options: Mapping[str, object], name: str, memory: float) -> submitit.AutoExecutor:
    """An executor for jobs that need `memory` GiB, unless the options say otherwise. It writes nothing until used."""
    given = _checked(options)
    cluster = given.pop("cluster", "slurm")
    if cluster not in ("slurm", "local"):
        raise unknown("cluster", cluster, ["slurm", "local"])
    if cluster == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("Slurm's sbatch and srun were not found. Run this on a login node, or use --shard I/N.")

    parameters: dict[str, Any] = {"name": name, "timeout_min": MINUTES}
    if given.keys().isdisjoint(MEMORY):
        parameters["mem_gb"] = memory
    parameters |= {COUNTS[key]: int(value) for key, value in given.items() if key in COUNTS}
    others = {key: value for key, value in given.items() if key not in COUNTS}
    made = submitit.AutoExecutor(folder, cluster, slurm_max_num_timeout=MOST_REQUEUES)
    made.update_parameters(**parameters, slurm_additional_parameters=others, slurm_setup=_setup(given))
    return made


def _checked(options: Mapping[str, object]) -> dict[str, str]:
    given = {key.replace("-", "_"): str(value) for key, value in options.items()}
    for key, value in given.items():
        # A line break would end the script's #SBATCH line, and what follows it would run as a command.
        if not re.fullmatch(r"\w+", key) or not value or not value.isprintable():
            raise UserError(f"--slurm takes KEY=VALUE on one line, as in partition=gpu, not {f'{key}={value}'!r}.")
        if key in COUNTS and not value.isdecimal():
            raise UserError(f"--slurm {key} must be a whole number, not {value!r}.")
    if len(requests := [key for key in given if key in MEMORY]) > 1:
        raise UserError(f"Slurm takes one request for memory, not {' and '.join(requests)}. Keep one of them.")
    return given


def _setup(given: Mapping[str, str]) -> list[str]:
    """The script's lines before srun."""
    environment = dict(WORKER_ENVIRONMENT)
    if "cpus_per_task" in given:
        # From Slurm 22.05 to 23.02, srun does not inherit sbatch's --cpus-per-task.
        environment["SRUN_CPUS_PER_TASK"] = given["cpus_per_task"]
    # A job that is sent from inside another inherits that one's request for memory, and srun refuses to have two.
    own = next((MEMORY[key] for key in given if key in MEMORY), MEMORY["mem_gb"])
    inherited = sorted(set(MEMORY.values()) - {own})
    return [f"unset {' '.join(inherited)}", *(f"export {k}={shlex.quote(v)}" for k, v in environment.items())]
