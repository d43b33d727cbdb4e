"""Hands runs to workers until all are finished."""

import time
from collections import deque
from dataclasses import dataclass

from actlib import hardware
from actlib.console import progress_bars
from actlib.errors import WorkerDied
from actlib.storage import read_json
from actlib.workers.pool import Pool, Worker

from .progress import StudyProgress
from .store import RESULT, Run
from .trainer import Trainer

USABLE_MEMORY = 0.85
WORTH_A_WORKER = 8  # Seconds that a run must take to repay starting a process for it.


@dataclass(frozen=True)
class Share:
    """How the machine is divided: `jobs` workers of `threads` threads each, and `spare` more for the last round."""

    jobs: int
    threads: int
    spare: int = 0

    @classmethod
    def of(cls, runs: int, memory: float, gpus: int, jobs: int | None) -> "Share":
        """`runs` counts finished ones too: rounding depends on the threads, so a resumed run must get as many."""
        cores, fit = hardware.cores(), max(1, int(USABLE_MEMORY * hardware.memory() / memory))
        chosen = min(runs, jobs or min(gpus or cores, fit))
        threads = max(1, cores // chosen)
        # Five runs on two cores would leave one idle for the last. Started early, that run shares both with two others.
        spare = 0 if jobs or gpus or threads > 1 else fit - chosen
        return cls(chosen, threads, spare)


def train_all(pool: Pool, trainer: Trainer, runs: list[Run], share: Share, score: str) -> None:
    """Train the runs, the longest first. The pool's workers are set up already."""
    costs = {run: trainer.task.cost(run.row) for run in runs}
    # Seed by seed, so that a slow spell of the machine falls on all rows' seconds alike.
    waiting = deque((run, False) for run in sorted(runs, key=lambda run: (-costs[run], run.seed)))
    busy: dict[Worker, tuple[Run, float]] = {}
    slots = {worker: slot for slot, worker in enumerate(pool.workers)}
    odd_ones = len(runs) % share.jobs
    lost = []

    def occupy(worker: Worker) -> None:
        if waiting:
            run, wait = waiting.popleft()
            busy[worker] = run, time.monotonic()
            worker.ask("train", run, wait, reports=True)
        else:
            pool.retire(worker)

    def hire(slot: int) -> None:
        worker = pool.add()
        slots[worker] = slot
        worker.ask("set_up", share.threads, slot)
        occupy(worker)

    for worker in list(pool.workers):
        occupy(worker)
    while waiting and len(busy) < share.jobs:
        hire(len(busy))

    with progress_bars() as bars:
        progress = StudyProgress(bars, costs)
        while busy:
            worker, kind, content = pool.next()
            run, began = busy[worker]
            if kind == "progress":
                progress.update(run, *content)
            elif kind == "died":
                del busy[worker]
                pool.retire(worker)
                lost.append(f"The worker of {run} {content}.")
                progress.finish(run, "lost its worker")
                if waiting:
                    hire(slots[worker])
            elif kind == "train":
                del busy[worker]
                if content:
                    progress.finish(run, _outcome(trainer, run, score))
                else:
                    waiting.append((run, True))  # Another command has it: come back at the end, and then wait.
                occupy(worker)
                if len(waiting) == odd_ones <= share.spare and time.monotonic() - began > WORTH_A_WORKER:
                    for _ in range(odd_ones):
                        hire(0)
    if lost:
        raise WorkerDied(
            f"{' '.join(lost)} Run the same command to go on from the last epoch, perhaps with fewer --jobs."
        )


def _outcome(trainer: Trainer, run: Run, score: str) -> str:
    result = read_json(run.folder(trainer.out) / RESULT)
    return f"diverged in epoch {result['epochs']}" if result["diverged"] else f"{score} {result['metrics'][score]:.4g}"
