"""`actlib run`: turns options into a plan, trains it and reports."""

import shlex
from argparse import Namespace
from pathlib import Path

from actlib.console import say
from actlib.experiments.catalogue import load_experiment
from actlib.settings import Training, change, given
from actlib.study.experiment import Experiment
from actlib.study.plan import Plan
from actlib.study.runner import run_study

from . import names, run_options


def main(options: Namespace) -> None:
    experiment: Experiment = options.experiment
    if isinstance(experiment, str):
        experiment = load_experiment(experiment)
    out = options.out or Path("runs") / (experiment.name + ("-quick" if options.quick else ""))
    settings = change(experiment.defaults(options.quick, out), options.set + given(options, Training))
    activations, registrations = names.activations(options.activations)
    row_names = _row_names(experiment, options, activations)
    seeds, dispatch = run_options.seeds(options.seeds), run_options.dispatch(options)
    tune = options.tune if options.rates is None else run_options.rates(options.rates)

    task = experiment.load(settings, options.data, options.quick, out / "data")
    plan = Plan(
        name=experiment.name,
        task=task,
        layout=experiment.layout_for(settings, task.data, bool(tune)),
        rows=list({row.name: row for row in map(task.row, row_names)}.values()),
        seeds=seeds,
        command=shlex.join(options.typed),
        out=out,
        tune=tune,
        quick=options.quick,
        dispatch=dispatch,
        registrations=registrations,
    )
    run_study(plan)
    if dispatch.trains_here:
        from .report import show

        show(out)
        say(f"Curves:  tensorboard --logdir {shlex.quote(str(out))}")


def _row_names(experiment: Experiment, options: Namespace, activations: list[str]) -> list[str]:
    if options.only is not None:
        return names.items(options.only, "--only")
    if activations:
        return [pattern.format(name) for pattern in experiment.patterns for name in activations]
    return list(experiment.quick_rows if options.quick and experiment.quick_rows else experiment.rows)
