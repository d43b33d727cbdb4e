"""The one way in for every table and for `actlib.compare`: check, then train here, on a cluster, or not at all."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path

from actlib import devices, hardware
from actlib.console import progress_bars, say
from actlib.errors import NeedsFeedForward, UserError, WorkerDied
from actlib.rows import Row
from actlib.tasks.task import Definition, Task
from actlib.workers.pool import Died, Pool

from . import tuning
from .estimate import print_estimate
from .folder import check_folder, enrol, enrol_anywhere, folder_for, withdraw_if_untrained
from .plan import Plan, set_up
from .progress import StudyProgress
from .results import Result
from .runs import Trainer
from .store import CHECKPOINT, STUDY, Run, Study

USABLE_MEMORY = 0.85


@dataclass(frozen=True)
class Share:
    """How the machine is divided: `jobs` workers of `threads` threads each, and `spare` more for the last round."""

    jobs: int
    threads: int
    spare: int = 0

    @classmethod
    def of(cls, runs: int, memory: float, gpus: int, jobs: int | None) -> Share:
        """`runs` counts finished ones too: rounding depends on the threads, so a resumed run must get as many."""
        cores, fit = hardware.cores(), max(1, int(USABLE_MEMORY * hardware.memory() / memory))
        chosen = min(max(runs, 1), jobs or min(gpus or cores, fit))
        threads = max(1, cores // chosen)
        return cls(chosen, threads, 0 if jobs or gpus or threads > 1 else fit - chosen)


def run_study(plan: Plan) -> Path:
    """Returns the folder that holds the study."""
    task, dispatch, undefined = plan.task, plan.dispatch, plan.study({}, {})
    if not plan.may_move:
        check_folder(plan.out, undefined)  # Most mistakes are refused before any worker has loaded.
    count = len(_dealt(undefined.runs, plan)) + len(plan.rows) * tuning.first_trials(plan.tune) // dispatch.shard[1]

    # Two workers start at once, since they take seconds to load. Whether more are wanted depends on the GPUs.
    first = min(2, Share.of(count, task.memory, 0, dispatch.jobs).jobs) if dispatch.trains_here else 1
    with ExitStack() as on_failure, Pool(first, preload=["actlib.workers.tensorflow_quickly"]) as pool:
        pool.start()
        (device,) = pool.answers(_survey, [None])
        share = Share.of(count, task.memory, device.gpus, dispatch.jobs)
        pool.configure(share.jobs if dispatch.trains_here else 1, partial(set_up, plan.registrations, share.threads))
        study, out = _defined_study(plan, pool), plan.out
        if plan.may_move:
            out = folder_for(out, study) if dispatch.dry_run else enrol_anywhere(out, study)
        elif dispatch.dry_run:
            check_folder(out, study)
        else:
            enrol(out, study)

        runs = _dealt(tuning.all_first_trials(study), plan) + _dealt(study.runs, plan)
        pending = [run for run in runs if not study.is_finished(out, run)]
        where = "Slurm" if dispatch.slurm is not None else device.name
        todo = _todo(study, runs, pending) + (f", {share.jobs} at a time" if dispatch.slurm is None else "")
        say(
            f"{study.layout.title}, on {study.data.name}, with {where}: {todo if pending else 'all runs are finished'}."
        )
        if pending and dispatch.slurm is None:
            for warning in device.warnings(task.settings.precision):
                say(warning)
        trainer = Trainer(task, study, out.resolve())
        if dispatch.dry_run:
            print_estimate(pool, trainer, runs, pending, share.jobs, device)
            return out

        on_failure.callback(withdraw_if_untrained, out)
        for run in set(runs) - set(pending):
            shutil.rmtree(study.folder(out, run) / CHECKPOINT, ignore_errors=True)  # Left by a kill at the very end.
        if pending and dispatch.slurm is not None:
            from .slurm import submit

            submit(trainer, plan.registrations, pending, dispatch.slurm)
        elif pending:
            _train_all(pool, trainer, pending, share.spare)
        on_failure.pop_all()
    return out


def _survey(_: None) -> devices.Device:
    return devices.survey()


def _dealt(runs: list[Run], plan: Plan) -> list[Run]:
    """This shard's runs. They are dealt by falling cost, so that the shards take about as long."""
    costs, (index, count) = {row.name: plan.task.cost(row) for row in plan.rows}, plan.dispatch.shard
    return sorted(runs, key=lambda run: -costs[run.row])[index - 1 :: count]


def _todo(study: Study, runs: list[Run], pending: list[Run]) -> str:
    trials = sum(run.trial_rate is not None for run in pending)
    text = f"{len(pending) - trials} of {sum(run.trial_rate is None for run in runs)} runs to train"
    more = " or more" if study.tune is True else ""
    return f"{text}, after {trials}{more} trials of learning rates" if trials else text


def _defined_study(plan: Plan, pool: Pool) -> Study:
    asked = {row.name: row for row in plan.rows}
    is_rechecked = plan.has_users_model and not plan.may_move and (plan.out / STUDY).is_file()
    stored = Study.read(plan.out / STUDY).rows if is_rechecked else {}
    rows = stored | asked
    answers = dict(zip(rows, pool.answers(partial(_define, plan.task), list(rows.values())), strict=True))
    definitions = {name: answer for name, answer in answers.items() if isinstance(answer, Definition)}
    skipped = {}
    for name in asked:
        if isinstance(problem := answers[name], UserError):
            if not (plan.skips_gated and isinstance(problem, NeedsFeedForward)) or not definitions:
                raise problem
            skipped[name] = "the model has no place for a gated unit"
        elif plan.tune and not definitions[name].learning_rate:
            raise UserError(f"The learning rate of {name} cannot be tuned: it is 0, or not in use. Turn tuning off.")
    if stored and not stored.keys() & definitions.keys():
        raise UserError(
            f"{plan.out} holds runs of {', '.join(stored)}, which cannot be built now, so nothing shows that they "
            "are of this model. Register them, or choose another output folder."
        )
    return plan.study(definitions, skipped)


def _define(task: Task, row: Row) -> Definition | UserError:
    try:
        return task.define(row)
    except UserError as error:
        return error


def _train_all(pool: Pool, trainer: Trainer, runs: list[Run], spare: int) -> None:
    """A worker keeps to one row while it can, since a row's runs share their compiled step."""
    study, lost = trainer.study, []
    costs = {run: trainer.task.cost(study.rows[run.row]) for run in runs}
    with progress_bars() as bars:
        progress = StudyProgress(bars, costs, study.criterion)
        # A run that another command is training is passed over at first, and waited for at the end.
        for wait in (False, True):
            finish, passed_over = partial(trainer.finish, wait=wait), []
            for run, answer in pool.map(finish, runs, attrgetter("row"), progress.update, spare):
                if isinstance(answer, Died):
                    lost.append(f"The worker of {run} {answer.how}.")
                    progress.finish(run, "lost its worker")
                elif answer:
                    progress.finish(run, _outcome(study, run, answer))
                else:
                    passed_over.append(run)
            if not (runs := passed_over):
                break
    if lost:
        raise WorkerDied(
            f"{' '.join(lost)} Run the same command to go on from the last epoch, perhaps with fewer --jobs."
        )


def _outcome(study: Study, run: Run, result: Result) -> str:
    if result.diverged:
        return f"diverged in epoch {result.epochs}"
    metric = study.layout.score if run.trial_rate is None else study.criterion
    rate = f" at a learning rate of {result.learning_rate:g}" if study.tune and run.trial_rate is None else ""
    return f"{metric} {result.metrics[metric]:.4g}{rate}"
