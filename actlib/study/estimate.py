"""What `--dry-run` prints."""

import time
from dataclasses import dataclass
from functools import partial

from actlib.console import duration, size
from actlib.devices import Device
from actlib.rows import Row
from actlib.tasks.task import Task
from actlib.workers.pool import Pool

from .runs import Trainer
from .store import Run

TIMED_SECONDS = 2


@dataclass(frozen=True)
class Estimate:
    """One run's training time, and its bytes on disk while it trains and once it is finished."""

    seconds: float
    working_bytes: int
    kept_bytes: int


def print_estimate(
    pool: Pool, trainer: Trainer, runs: list[Run], pending: list[Run], jobs: int, device: Device
) -> None:
    """List the runs, with costs scaled from the first pending one, which a worker times."""
    if not pending:
        print(f"All {len(runs)} runs are finished.")
        return
    task, rows = trainer.task, trainer.study.rows
    timed_row = rows[pending[0].row]
    (timed,) = pool.answers(partial(_estimate, task), [timed_row])
    scale = {run: task.cost(rows[run.row]) / task.cost(timed_row) for run in pending}
    width = max(len(str(run)) for run in runs)
    for run in runs:
        print(f"{run!s:{width}}  {duration(timed.seconds * scale[run]) if run in scale else 'finished'}")
    jobs, total = min(jobs, len(pending)), sum(scale.values())
    kept = timed.kept_bytes * sum(share for run, share in scale.items() if run.trial_rate is None)
    print(f"\nDevice: {device.name}")
    print(f"Time:   about {duration(timed.seconds * max(total / jobs, 1))} of training, {jobs} at a time")
    print(f"Disk:   {size(kept)} when finished, up to {size(kept + jobs * timed.working_bytes)} on the way")
    print(f"Memory: up to {jobs * task.memory:.0f} GiB")
    print(f"Estimated from a few timed steps of {timed_row.name}. Evaluation and start-up come on top.")
    if trainer.study.tune is True:
        print("So do further trials, for a row whose best rate is the lowest or the highest of these.")


def _estimate(task: Task, row: Row) -> Estimate:
    """Time a few steps of each stage."""
    from actlib.training.checkpoint import stored_bytes  # It loads TensorFlow, which only a worker should.

    learner = task.learner(row, 0)
    seconds, working, kept = 0.0, 0, 0
    for stage, epochs in enumerate(learner.stages):
        if not epochs:
            continue
        learner.begin(stage)
        counts = (epoch * learner.steps + steps for epoch in range(100) for steps, _ in learner.train(epoch))
        first, began = next(counts), time.perf_counter()  # The first steps may compile.
        for last in counts:  # noqa: B007
            if time.perf_counter() - began > TIMED_SECONDS:
                break
        seconds += (time.perf_counter() - began) / (last - first) * learner.steps * epochs
        kept, state = stored_bytes(learner.weights), stored_bytes(learner.state)
        working = 2 * (state + kept)  # A new checkpoint is written before the old one goes.
    return Estimate(seconds, working, kept)
