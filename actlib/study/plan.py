"""What `--dry-run` prints."""

from actlib.console import duration, size
from actlib.tasks.task import Task
from actlib.workers.pool import Pool

from .schedule import Share
from .store import Run
from .trainer import Estimate


def print_plan(pool: Pool, task: Task, runs: list[Run], pending: list[Run], share: Share) -> None:
    """List the runs, with costs scaled from the first pending one, which a worker times."""
    if not pending:
        print(f"All {len(runs)} runs are finished.")
        return
    timed: Estimate = pool.call("estimate", pending[0].row)
    scale = {run: task.cost(run.row) / task.cost(pending[0].row) for run in pending}
    width = max(len(str(run)) for run in runs)
    for run in runs:
        print(f"{run!s:{width}}  {duration(timed.seconds * scale[run]) if run in scale else 'finished'}")
    jobs, total = min(share.jobs, len(pending)), sum(scale.values())
    kept = timed.kept_bytes * total
    print(f"\nTime:   about {duration(timed.seconds * max(total / jobs, 1))} of training, {jobs} at a time")
    print(f"Disk:   {size(kept)} when finished, up to {size(kept + jobs * timed.working_bytes)} on the way")
    print(f"Memory: up to {jobs * task.memory:.0f} GiB")
    print(f"Estimated from a few timed steps of {pending[0].row}. Evaluation and start-up come on top.")
