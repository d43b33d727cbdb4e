"""The script that Slurm would get. Stand-ins for sbatch and srun run it, and no job starts."""

import os
import subprocess

import pytest

from actlib.errors import UserError
from actlib.study.sbatch import executor


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Sends an array of two jobs, and returns the options that sbatch got and the environment that srun gets."""
    programs = {"sbatch": f'cp "$1" "{tmp_path}/sent.sh"; echo Submitted batch job 7', "srun": "env"}
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def send(options, memory=3):
        executor(tmp_path / "logs", options, "table2", memory).map_array(abs, [1, 2])
        lines = (tmp_path / "sent.sh").read_text().splitlines()
        flags = dict(line.removeprefix("#SBATCH --").split("=", 1) for line in lines if line.startswith("#SBATCH"))
        printed = subprocess.run(["bash", tmp_path / "sent.sh"], capture_output=True, text=True, check=True).stdout
        return flags, dict(line.partition("=")[::2] for line in printed.splitlines())

    return send


@pytest.mark.parametrize(
    ("options", "request_", "variable"),
    [
        ({}, {"mem": "3GB"}, "NODE"),
        ({"mem_gb": "12"}, {"mem": "12GB"}, "NODE"),
        ({"mem": "500M"}, {"mem": "500M"}, "NODE"),
        ({"mem_per_cpu": "2G"}, {"mem-per-cpu": "2G"}, "CPU"),
        ({"mem-per-gpu": "20G", "gpus_per_node": 1}, {"mem-per-gpu": "20G"}, "GPU"),
    ],
)
def test_memory_is_asked_for_in_one_way_only(script, monkeypatch, options, request_, variable):
    for unit in ("NODE", "CPU", "GPU"):  # As if this job had set its own, and the others were inherited.
        monkeypatch.setenv(f"SLURM_MEM_PER_{unit}", "1024")
    flags, environment = script(options)
    assert {key: value for key, value in flags.items() if key.startswith("mem")} == request_
    assert [name for name in environment if name.startswith("SLURM_MEM")] == [f"SLURM_MEM_PER_{variable}"]


def test_srun_gets_the_jobs_processors_and_the_workers_environment(script, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    flags, environment = script({"cpus_per_task": "8"})
    assert flags["cpus-per-task"] == environment["SRUN_CPUS_PER_TASK"] == "8"
    assert environment["KERAS_BACKEND"] == "tensorflow"
    assert "SRUN_CPUS_PER_TASK" not in script({})[1]


def test_other_options_reach_sbatch_as_they_were_typed(script):
    flags, _ = script({"account": "0042", "mail_type": "END", "array_parallelism": "1", "comment": "a $(b)"}, 2.5)
    expected = {"account": "0042", "mail-type": "END", "array": "0-1%1", "comment": "'a $(b)'", "mem": "2560MB"}
    assert flags.items() >= {**expected, "job-name": "table2", "time": "240"}.items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mem_gb": "4", "mem_per_cpu": "1G"}, "not mem_gb and mem_per_cpu"),
        ({"timeout_min": "1:00"}, "timeout_min must be a whole number"),
        ({"comment": "two\nlines"}, "on one line"),
        ({"cluster": "pbs"}, "Unknown cluster"),
        ({}, "sbatch and srun were not found"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, monkeypatch, options, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match=message):
        executor(tmp_path / "logs", options, "table2", 3)
    assert not list(tmp_path.iterdir())
