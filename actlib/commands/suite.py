"""`actlib suite`: gives each task's `compare` call the options, and sums the tasks up."""

import shlex
from argparse import Namespace
from pathlib import Path

import actlib
from actlib.console import load_tensorflow_quietly, say
from actlib.errors import UserError, unknown
from actlib.experiments.suite import ACTIVATIONS, BASELINE, TASKS, load_task
from actlib.settings import Training, change, given
from actlib.study.folder import check_unused
from actlib.study.store import STUDY

from . import names, run_options

SEEDS, QUICK_SEEDS = "0,1,2,3,4", "0,1"
QUICK_SHARE = 4  # A quick check has one epoch for so many.


def main(options: Namespace) -> None:
    out = options.out or Path("runs/suite-quick" if options.quick else "runs/suite")
    chosen = TASKS if options.tasks is None else names.items(options.tasks, "--tasks")
    for name in chosen:
        if name not in TASKS:
            raise unknown("task", name, TASKS)
    activations, registrations = names.activations(ACTIVATIONS if options.activations is None else options.activations)
    seeds = run_options.seeds((QUICK_SEEDS if options.quick else SEEDS) if options.seeds is None else options.seeds)
    settings, dispatch = change(Training(), given(options, Training)), run_options.dispatch(options)
    if out.is_file() or (out / STUDY).exists():
        raise UserError(f"{out} is a file, or holds a single study. Give the suite a folder of its own.")
    check_unused(out)

    load_tensorflow_quietly()
    for register in registrations:
        register()
    for activation in activations:
        actlib.maker(activation)
    tasks = {name: load_task(name) for name in chosen}
    # All data is read first, so that a missing file is not found out after minutes of training.
    data = {name: task.load(options.data, options.quick) for name, task in tasks.items()}
    for number, (name, task) in enumerate(tasks.items(), 1):
        say(f"\nTask {number} of {len(tasks)}: {name}")
        usual_epochs = max(2, task.EPOCHS // QUICK_SHARE) if options.quick else task.EPOCHS
        task.compare(
            data[name],
            activations=[BASELINE, *activations],
            seeds=seeds,
            epochs=usual_epochs if options.epochs is None else settings.epochs,
            tune=not options.quick,
            out=out / name,
            command=shlex.join(options.typed),
            quick=options.quick,
            skip_gated=True,
            precision=settings.precision,
            **vars(dispatch),
        )
    if dispatch.trains_here:
        from .report import show_summary

        # In the order that `actlib report` finds them in, so that it writes the same summary.
        show_summary([out / name for name in sorted(TASKS) if (out / name / STUDY).exists()], out)
    elif not dispatch.dry_run:
        say(f"\nWhen the jobs are done, the summary is written by: actlib report {shlex.quote(str(out))}")
