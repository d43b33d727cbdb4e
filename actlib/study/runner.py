"""The one way in for every table and for `actlib.compare`: check, then train here, on a cluster, or not at all."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass

from actlib import hardware
from actlib.console import say
from actlib.errors import UserError
from actlib.workers.pool import Pool

from .plan import print_plan
from .schedule import Share, train_all
from .store import CHECKPOINT, Study, check_folder, enrol, withdraw_if_untrained
from .trainer import Trainer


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

    with ExitStack() as on_failure, Pool(trainer, preload=["tensorflow"]) as pool:
        share = _staff(pool, trainer, len(runs), len(pending) if trains_here else 0, dispatch.jobs)
        study = pool.call("define", study)
        check_folder(out, study)
        if dispatch.dry_run:
            print_plan(pool, task, runs, pending, share)
            return

        enrol(out, study)
        on_failure.callback(withdraw_if_untrained, out)
        for run in set(runs) - set(pending):
            shutil.rmtree(run.folder(out) / CHECKPOINT, ignore_errors=True)  # Left by a kill at the very end.
        plan = f"{len(pending)} of {len(runs)} runs to train" + (f", {share.jobs} at a time" if trains_here else "")
        say(f"{study.layout.title}, on {study.data.name}: {plan if pending else 'all runs are finished'}.")
        if pending and dispatch.slurm is not None:
            from .slurm import submit

            submit(trainer, pending, dispatch.slurm)
        elif pending:
            train_all(pool, trainer, pending, share, study.layout.score)
        on_failure.pop_all()


def _staff(pool: Pool, trainer: Trainer, runs: int, to_train: int, jobs: int | None) -> Share:
    """Start the first workers, and divide the machine among all that there will be."""
    task = trainer.task
    # Two start at once, since they take seconds to load. Whether more are wanted depends on the GPUs.
    for _ in range(min(2, Share.of(runs or 1, task.memory, 0, jobs).jobs, to_train or 1)):
        pool.add()
    gpus = pool.call("count_gpus")
    share = Share.of(runs or 1, task.memory, gpus, jobs)
    for worker in pool.workers[share.jobs :]:
        pool.retire(worker)
    for slot, worker in enumerate(pool.workers):
        worker.ask("set_up", share.threads, slot)
    if task.settings.precision == "bfloat16" and to_train and not gpus and not hardware.has_bfloat16():
        say("Warning: this processor has no bfloat16 instructions, so float32 will be faster.")
    return share
