"""Times contenders turn by turn, so that a machine whose speed drifts slows them all alike."""

import contextlib
import dataclasses
import gc
import importlib.util
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil

from actlib.console import say
from actlib.hardware import GIB, cores
from actlib.workers.pool import WORKER_ENVIRONMENT

from . import profiles
from .lines import Timing

HAS_TORCH = importlib.util.find_spec("torch") is not None
NO_TORCH = "PyTorch is not installed, so the lines against it are left out."
BFLOAT16_TOLERANCE = 0.03

type Work = Callable[[], Any]


@dataclass(frozen=True)
class Options:
    scratch: Path
    repeats: int
    scale: float
    has_bfloat16: bool
    plain_environment: Mapping[str, str]
    """What stands for the libraries' own defaults, where the processor is simulated."""
    release: Path | None
    """The Python of an earlier release."""
    profile: bool = False

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.scale))


@dataclass(frozen=True)
class Ready:
    """A contender that has warmed up."""

    works: Mapping[str, Work]
    proof: Any = None
    """Numbers that show what it computes. None if it is not meant to compute the same as the others."""
    variant: str = ""
    """Which of its ways of working won the trial."""
    command: str | None = None
    """The work that runs in other processes, which takes another profiler."""


@dataclass(frozen=True)
class Contender:
    name: str
    set_up: Callable[[], Ready]
    environment: Mapping[str, str] = field(default_factory=lambda: WORKER_ENVIRONMENT)
    precision: str = "float32"


def race(
    contenders: Sequence[Contender], options: Options, tolerance: float = 0, turns: int = 1
) -> list[dict[str, Timing]]:
    """Each contender's timings by piece of work. Each lives in its own process, and must agree with the first."""
    rounds = turns * options.repeats
    with contextlib.ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))) for _ in contenders]
        processes = list(map(_start, pools, contenders, strict=True))
        setting_up = [pool.submit(_set_up, each.set_up) for pool, each in zip(pools, contenders, strict=True)]
        ready, timings = [future.result() for future in setting_up], []
        for contender, side in zip(contenders, ready, strict=True):
            if side.proof is not None:
                allowed = max(tolerance, BFLOAT16_TOLERANCE) if contender.precision == "bfloat16" else tolerance
                agree(contender.name, side.proof, ready[0].proof, allowed)
            timings.append({work: Timing(contender.name, contender.precision, side.variant) for work in side.works})
        for number in range(1, rounds + 1):
            say(f"  Round {number} of {rounds}")
            for work in timings[0]:
                for pool, process, side, timed_works in zip(pools, processes, ready, timings, strict=True):
                    if timing := timed_works.get(work):
                        timing.gib.append(_peak_memory(process, turn := pool.submit(side.works[work])))
                        timing.seconds.append(turn.result())
        for pool, side, timed_works in zip(pools, ready, timings, strict=True) if options.profile else ():
            for work, timing in timed_works.items():
                if work != side.command:
                    timing.profile.update(pool.submit(_profile, profiles.operations, work).result())
                elif timing.name == "actlib":  # The phases are those of our own commands.
                    timing.profile.update(pool.submit(_profile, profiles.phases, work).result())
    return timings


def agree(name: str, found: Any, expected: Any, tolerance: float) -> None:
    if np.shape(found) != np.shape(expected) or not np.allclose(found, expected, rtol=0, atol=tolerance):
        raise RuntimeError(
            f"{name} does not compute the same thing, so timing it would mean nothing:\n{found}\n{expected}"
        )


def fastest(variants: Mapping[str, Work], calls: float, clock: Callable[[], float] = time.process_time) -> str:
    """The variant that would finish so many calls soonest, going by two. The first includes any compiling.

    The clock is the process's own, since the other contenders are setting up meanwhile.
    """
    return min(variants, key=lambda name: timed(variants[name], clock) + (calls - 1) * timed(variants[name], clock))


def timed(work: Work, clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


def run_python(*arguments: object, python: object = sys.executable, env: Mapping[str, str] | None = None) -> None:
    """In a new folder, where it finds no earlier runs, and no other checkout to import."""
    with tempfile.TemporaryDirectory() as folder:
        command = list(map(str, [python, *arguments]))
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=env)
    if done.returncode:
        raise RuntimeError(done.stderr)


def on_every_core(function: Callable[[Path], object], files: Sequence[Path]) -> Work:
    """The work of applying the function to each file, in processes that have already started and warmed up."""
    pool = multiprocessing.get_context("spawn").Pool(cores(), function, [files[0]])
    pool.map(time.sleep, [0.1] * cores(), 1)
    return partial(pool.map, function, files)


def _start(pool: ProcessPoolExecutor, contender: Contender) -> psutil.Process:
    with patch.dict(os.environ, contender.environment):
        return psutil.Process(pool.submit(os.getpid).result())


def _peak_memory(process: psutil.Process, turn: Future) -> float:
    """That of the largest process that the turn starts, or else of the contender's own."""
    own, started = 0, 0
    while True:
        is_done = wait([turn], 0.25).done
        with contextlib.suppress(psutil.Error):
            own = max(own, process.memory_info().rss)
            started = max([started, *(child.memory_info().rss for child in process.children(recursive=True))])
        if is_done:
            return (started or own) / GIB


_works: dict[str, Work] = {}  # In a contender's process.


def _set_up(set_up: Callable[[], Ready]) -> Ready:
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    ready = set_up()
    _works.update(ready.works)
    gc.freeze()  # Or one short turn would pay for a walk over all that the libraries have loaded.
    return dataclasses.replace(ready, works={name: partial(_take_turn, name) for name in ready.works})


def _take_turn(work: str) -> float:
    return timed(_works[work])


def _profile(profiler: Callable[[Work], dict[str, float]], work: str) -> dict[str, float]:
    return profiler(_works[work])
