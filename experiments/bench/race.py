"""Times contenders turn by turn, so that a machine whose speed drifts slows them all alike."""

import contextlib
import importlib.util
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil

from actlib.console import say
from actlib.hardware import GIB

HAS_TORCH = importlib.util.find_spec("torch") is not None

Turns = dict[str, Callable[[], object]]
SetUp = Callable[[], tuple[Any, Turns]]
"""Warms a contender up. Returns numbers that show what it computes, and its pieces of work by name."""


@dataclass(frozen=True)
class Options:
    scratch: Path
    repeats: int
    scale: float

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.scale))


@dataclass
class Timing:
    name: str
    precision: str
    seconds: list[float] = field(default_factory=list)
    peak_gib: float | None = None
    """Of its largest process."""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass(frozen=True)
class Line:
    """A target: `least` times the baseline's speed or, with no baseline, at most that many seconds."""

    work: str
    ours: Timing
    baseline: Timing | None
    least: float | None
    most_gib: float | None = None

    @property
    def ratios(self) -> list[float]:
        """One for each round."""
        return [b / a for a, b in zip(self.ours.seconds, self.baseline.seconds, strict=True)] if self.baseline else []

    @property
    def is_met(self) -> bool:
        fits = not self.most_gib or (self.ours.peak_gib or 0) <= self.most_gib
        if self.least is None:
            return fits
        return fits and (
            statistics.median(self.ratios) >= self.least if self.baseline else self.ours.median <= self.least
        )


@dataclass(frozen=True)
class Contender:
    name: str
    precision: str
    set_up: SetUp
    environment: Mapping[str, str] = field(default_factory=dict)


def race(contenders: Sequence[Contender], repeats: int, tolerance: float) -> list[dict[str, Timing]]:
    """Each contender's timings by piece of work. Each lives in its own process, and must agree with the first."""
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(_process(contender)) for contender in contenders]
        timings = []
        for contender, (_, _, proof, works) in zip(contenders, started, strict=True):
            agree(contender.name, proof, started[0][2], max(tolerance, 0.03 * (contender.precision == "bfloat16")))
            timings.append({work: Timing(contender.name, contender.precision) for work in works})
        for _ in range(repeats):
            for work in timings[0]:
                for (pool, process, _, _), timing in zip(started, (each.get(work) for each in timings), strict=True):
                    if timing:
                        peak = _watch(process, turn := pool.submit(_take_turn, work))
                        timing.seconds.append(turn.result())
                        timing.peak_gib = max(timing.peak_gib or 0, peak)
                        say(f"  {work}: {timing.name}, {timing.precision}: {turn.result():.2f} s")
    return timings


def agree(name: str, found: Any, expected: Any, tolerance: float) -> None:
    if np.shape(found) != np.shape(expected) or not np.allclose(found, expected, rtol=0, atol=tolerance):
        raise RuntimeError(
            f"{name} does not compute the same thing, so timing it would mean nothing:\n{found}\n{expected}"
        )


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def run_python(*arguments: object) -> None:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


@contextlib.contextmanager
def _process(contender: Contender) -> Iterator[tuple[ProcessPoolExecutor, psutil.Process, Any, list[str]]]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with patch.dict(os.environ, contender.environment):
            process = psutil.Process(pool.submit(os.getpid).result())
        yield pool, process, *pool.submit(_set_up, contender.set_up).result()


def _watch(process: psutil.Process, turn: Future) -> float:
    """The peak memory of a turn: of the commands that it runs, or else of the contender's own process."""
    own, commands = 0, 0
    while True:
        with contextlib.suppress(psutil.Error):
            own = max(own, process.memory_info().rss)
            commands = max([commands, *(child.memory_info().rss for child in process.children(recursive=True))])
        if wait([turn], 0.2).done:
            return (commands or own) / GIB


_turns: Turns = {}  # In a contender's process.


def _set_up(set_up: SetUp) -> tuple[Any, list[str]]:
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    proof, turns = set_up()
    _turns.update(turns)
    return proof, list(turns)


def _take_turn(work: str) -> float:
    return timed(_turns[work])
