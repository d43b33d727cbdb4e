"""Reasons to doubt a row's numbers."""

import math
from collections import Counter

from actlib.study.results import Result

from .evidence import Measurement, beats
from .sweep import Sweep, direction

CLOCK = "seconds"
"""The one column of a history that two equal runs do not share."""


def marks(sweep: Sweep, row: str) -> list[str]:
    planned, scored = len(sweep.study.seeds[row]), sweep.scored(row)
    counts = {"diverged": sweep.diverged(row), "missing": planned - len(sweep.finished(row))}
    found = [_share(count, planned, what) for what, count in counts.items() if count]
    own = Counter(mark for run in scored for mark in run.marks)
    found += [_share(count, len(scored), mark) for mark, count in own.items()]
    found += [f"no better than {floor}" for floor in unbeaten_floors(sweep, row)]
    if sum(run.best_epoch == run.epochs for run in scored) > len(scored) / 2:
        found.append("still improving")
    if twin := next((other for other in sweep.rows[: sweep.rows.index(row)] if _are_same(sweep, row, other)), None):
        found.append(f"same as {twin}")
    if (search := sweep.searches.get(row)) and search.is_at_an_end:
        found.append(f"best rate is the {'lowest' if search.rate == min(search.scores) else 'highest'} tried")
    if len({run.learning_rate for run in sweep.finished(row)}) > 1:
        found.append("seeds had different rates")
    return found


def unbeaten_floors(sweep: Sweep, row: str) -> list[str]:
    """The scores without skill that the row's models are not ahead of, such as "a constant guess" or "control"."""
    score, control = sweep.score, sweep.study.layout.control
    ours = sweep.measurements(row, score.name)
    floors: dict[str, list[Measurement]] = {}
    for run in sweep.scored(row):
        for name, floor in run.floors.items():
            if math.isfinite((measured := Measurement.of(floor)).value):
                floors.setdefault(name, []).append(measured)
    if control and (theirs := sweep.measurements(control, score.name)):
        floors["control"] = list(theirs.values())
    if not ours or row == control:  # The control is meant to have no skill.
        return []
    return [name for name, floor in floors.items() if not beats(list(ours.values()), floor, direction(score))]


def _share(count: int, total: int, what: str) -> str:
    return what if count == total else f"{count} of {total} {what}"


def _are_same(sweep: Sweep, row: str, other: str) -> bool:
    def recipe(name: str) -> tuple:
        given, function = sweep.study.rows[name], sweep.study.definitions[name].function
        return function, given.switches, given.settings, sweep.learning_rates[name], sweep.weights.get(name)

    if sweep.study.definitions[row].function and recipe(row) == recipe(other):
        return True
    theirs = {run.seed: run for run in sweep.scored(other)}
    pairs = [(run, theirs[run.seed]) for run in sweep.scored(row) if run.seed in theirs]
    return bool(pairs) and all(_have_same_history(*pair) for pair in pairs)


def _have_same_history(one: Result, other: Result) -> bool:
    def numbers(line: dict[str, float]) -> dict[str, float]:
        return {name: value for name, value in line.items() if name != CLOCK and not math.isnan(value)}

    return len(one.history) == len(other.history) and all(
        numbers(ours) == numbers(theirs) for ours, theirs in zip(one.history, other.history, strict=True)
    )
