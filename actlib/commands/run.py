"""`actlib run`: turns options into a study, trains it and reports."""

import dataclasses
import re
import shlex
from argparse import Namespace
from pathlib import Path

from actlib.console import say
from actlib.errors import UserError
from actlib.experiments.catalogue import load_experiment
from actlib.settings import Training, change, given
from actlib.study.experiment import Experiment
from actlib.study.runner import Dispatch, run_study
from actlib.study.store import Study, checked_seeds
from actlib.study.trainer import Trainer

from . import names


def main(options: Namespace) -> None:
    experiment: Experiment = options.experiment
    if isinstance(experiment, str):
        experiment = load_experiment(experiment)
    settings = experiment.quick_settings if options.quick else experiment.settings
    settings = change(settings, options.set + given(options, Training))
    activations, registrations = names.activations(options.activations)
    rows, seeds = _rows(experiment, options, activations), _seeds(options.seeds)
    dispatch = Dispatch(
        jobs=options.jobs, shard=_shard(options.shard), slurm=_slurm(options.slurm), dry_run=options.dry_run
    )
    out = options.out or Path("runs") / (experiment.name + ("-quick" if options.quick else ""))

    task = experiment.load(settings, options.data, options.quick, out / "data")
    for row in rows:
        task.activation(row)
    study = Study(
        name=experiment.name,
        settings=dataclasses.asdict(settings),
        data=task.data,
        layout=experiment.layout_for(settings, task.data),
        seeds=dict.fromkeys(rows, seeds),
        commands=[shlex.join(options.typed)],
        quick=options.quick,
    )
    run_study(study, Trainer(experiment.name, task, out, registrations), dispatch)
    if not dispatch.dry_run and dispatch.slurm is None:
        from .report import show

        show(out)
        say(f"Curves:  tensorboard --logdir {shlex.quote(str(out))}")


def _rows(experiment: Experiment, options: Namespace, activations: list[str]) -> list[str]:
    if options.only is not None:
        return names.items(options.only, "--only")
    if activations:
        rows = [pattern.format(name) for pattern in experiment.patterns for name in activations]
        return list(dict.fromkeys(rows))
    return list(experiment.quick_rows if options.quick and experiment.quick_rows else experiment.rows)


def _seeds(text: str) -> list[int]:
    seeds = names.items(text, "--seeds")
    if not all(seed.isdecimal() for seed in seeds):
        raise UserError(f"--seeds takes whole numbers, as in 0,1,2, not {text!r}.")
    return checked_seeds(map(int, seeds))


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match:
        raise UserError(f"--shard takes I/N, as in 1/4, not {text!r}.")
    return int(match[1]), int(match[2])


def _slurm(assignments: list[str] | None) -> dict[str, str] | None:
    if assignments is None:
        return None
    for assignment in assignments:
        if not re.fullmatch(r"[\w-]+=.+", assignment):
            raise UserError(f"--slurm takes KEY=VALUE, as in partition=gpu, not {assignment!r}.")
    return {key.replace("-", "_"): value for key, _, value in (each.partition("=") for each in assignments)}
