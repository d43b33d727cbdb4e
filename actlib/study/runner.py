"""The one way in for every table and for `actlib.compare`: check, then train here, on a cluster, or not at all."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass

from actlib import hardware
from actlib.console import duration, say, size
from actlib.errors import UserError

from .pool import Pool
from .schedule import Share, train_all
from .store import CHECKPOINT, Run, Study, check_folder, enrol, withdraw_if_untrained
from .trainer import Estimate, Trainer


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    """Where and how the runs are trained."""

    jobs: int | None = None
    shard: tuple[int, int] = (1, 1)
    """(i, n): every nth run from the ith on, counting from 1."""
    slurm: dict[str, str] | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.jobs is not None and not (isinstance(self.jobs, int) and self.jobs >= 1):
            raise UserError(f"jobs must be a whole number of at least 1, not {self.jobs!r}.")
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise UserError(f"A shard is I of N, with I from 1 to N, not {self.shard[0]} of {self.shard[1]}.")


def run_study(study: Study, trainer: Trainer, dispatch: Dispatch) -> None:
    task, out = trainer.task, trainer.out
    index, count = dispatch.shard
    # Dealt by falling cost, so that the shards take about as long.
    runs = sorted(study.runs, key=lambda run: -task.cost(run.row))[index - 1 :: count]
    pending = [run for run in runs if not run.is_finished(out)]
    check_folder(out, study)
    trains_here = not dispatch.dry_run and dispatch.slurm is None
    if not dispatch.dry_run:
        out.mkdir(parents=True, exist_ok=True)

    with ExitStack() as cleanup, Pool(trainer) as pool:
        # Two start at once, since they take seconds to load. Whether more are wanted depends on the GPUs.
        share = Share.of(len(runs) or 1, task.memory, 0, dispatch.jobs)
        for _ in range(min(2, share.jobs, len(pending)) if trains_here and pending else 1):
            pool.add()
        gpus = pool.call("count_gpus")
        share = Share.of(len(runs) or 1, task.memory, gpus, dispatch.jobs)
        for worker in pool.workers[share.jobs :]:
            pool.retire(worker)
        for slot, worker in enumerate(pool.workers):
            worker.ask("set_up", share.threads, slot)
        study = pool.call("define", study)
        check_folder(out, study)

        if task.settings.precision == "bfloat16" and trains_here and not gpus and not hardware.has_bfloat16():
            say("Warning: this processor has no bfloat16 instructions, so float32 will be faster.")
        if dispatch.dry_run:
            return _print_plan(
                trainer, runs, pending, share, pool.call("estimate", pending[0].row) if pending else None
            )

        enrol(out, study)
        cleanup.callback(withdraw_if_untrained, out)
        for run in set(runs) - set(pending):
            shutil.rmtree(run.folder(out) / CHECKPOINT, ignore_errors=True)  # Left by a kill at the very end.
        plan = f"{len(pending)} of {len(runs)} runs to train" + (f", {share.jobs} at a time" if trains_here else "")
        say(f"{study.layout.title}, on {study.data.name}: {plan if pending else 'all runs are finished'}.")
        if pending and dispatch.slurm is not None:
            from .slurm import submit

            submit(trainer, pending, dispatch.slurm)
        elif pending:
            train_all(pool, trainer, pending, share, study.layout.score)
        cleanup.pop_all()
    return None


def _print_plan(trainer: Trainer, runs: list[Run], pending: list[Run], share: Share, timed: Estimate | None) -> None:
    if not timed:
        return print(f"All {len(runs)} runs are finished.")
    scale = {run: trainer.task.cost(run.row) / trainer.task.cost(pending[0].row) for run in pending}
    width = max(len(str(run)) for run in runs)
    for run in runs:
        print(f"{run!s:{width}}  {duration(timed.seconds * scale[run]) if run in scale else 'finished'}")
    jobs, total = min(share.jobs, len(pending)), sum(scale.values())
    kept = timed.kept_bytes * total
    print(f"\nTime:   about {duration(timed.seconds * max(total / jobs, 1))} of training, {jobs} at a time")
    print(f"Disk:   {size(kept)} when finished, up to {size(kept + jobs * timed.working_bytes)} on the way")
    print(f"Memory: up to {jobs * trainer.task.memory:.0f} GiB")
    return print(f"Estimated from a few timed steps of {pending[0].row}. Evaluation and start-up come on top.")
