"""What the evidence says, in words."""

import math
from collections.abc import Sequence

from actlib.console import first_few

from .labels import number, phrase
from .sweep import Sweep

Z95 = 1.96
COLLAPSED = 0.1  # A decoder has collapsed when its distinct sentences are at most this share of the references'.


def verdict(sweep: Sweep) -> str:
    """Which rows are better than the baseline, which are worse, and which cannot be told apart."""
    layout, baseline = sweep.study.layout, sweep.baseline
    scored = [row for row in sweep.rows if sweep.scored(row)]
    if not scored:
        return "Every finished run diverged." if sweep.results else "No run has finished yet."
    if not sweep.differences:
        error = Z95 * max(sweep.sampling_error(row, layout.score) for row in scored)
        if all(len(sweep.scored(row)) == 1 for row in scored) and not any(map(sweep.diverged, sweep.rows)):
            reason = "One seed cannot name a winner: run several"
        else:
            reason = f"No winner is named, since no other row shares two scored seeds with {baseline}"
        if math.isnan(error):
            return f"{reason}."
        margin = f"{phrase(layout.score)} uncertain by ±{number(layout.score, error)}"
        return f"{reason}. The test set's size alone leaves {margin} (95%)."

    groups: dict[str, list[str]] = {}
    for row in sweep.rows:
        if row != baseline:
            groups.setdefault(standing(sweep, row), []).append(row)
    predicates = {
        "better": ("is better than", "are better than"),
        "worse": ("is worse than", "are worse than"),
        "unclear": ("cannot be told apart from",) * 2,
        "": ("has too few scored seeds to compare with", "have too few scored seeds to compare with"),
    }
    clauses = [
        f"{_listed(groups[key])} {predicate[len(groups[key]) > 1]} {baseline}"
        for key, predicate in predicates.items()
        if key in groups
    ]
    doubt = [row for row in groups.get("better", []) if marks(sweep, row)]
    but = f"; but see the marks on {_listed(doubt)}" if doubt else ""
    return f"By {phrase(layout.score)}, on this evidence, {'; '.join(clauses)}{but}."


def standing(sweep: Sweep, row: str) -> str:
    """ "better", "worse" or "unclear" against the baseline; empty where there is no comparison."""
    if not (difference := sweep.differences.get(row)):
        return ""
    if not difference.is_clear:
        return "unclear"
    return "better" if (difference.interval.mean > 0) == sweep.study.layout.higher_is_better else "worse"


def marks(sweep: Sweep, row: str) -> list[str]:
    """Reasons to doubt a row's numbers."""
    found, scored, planned = [], sweep.scored(row), len(sweep.study.seeds[row])
    for count, what in ((sweep.diverged(row), "diverged"), (sum(run.row == row for run in sweep.missing), "missing")):
        if count:
            found.append(what if count == planned else f"{count} of {planned} {what}")
    texts = [run for run in scored if "distinct" in run.metrics]
    if any(run.metrics["distinct"] <= max(1, COLLAPSED * run.details["references"]) for run in texts):
        found.append("collapsed")
    if scored and sweep.study.layout.control not in (None, row) and not _beats_controls(sweep, row):
        found.append("no better than control")
    return found


def notes(sweep: Sweep) -> list[str]:
    """What must stand beside the numbers wherever they appear."""
    study = sweep.study
    found = ["Quick trial: a shortened run that shows the set-up works, not a replication."] if study.quick else []
    found += [*study.data.notes, *study.layout.departures, *study.layout.notes]
    if missing := sweep.missing:
        found.append(
            f"Partial: {len(missing)} of {len(study.runs)} runs are missing ({first_few([str(run) for run in missing])})."
        )
    if study.layout.control and not sweep.scored(study.layout.control):
        found.append(
            f"The noise control, {study.layout.control}, has no score, so only shuffled inputs check the rows."
        )
    if len({tuple(result.hardware.values()) for result in sweep.results.values()}) > 1:
        found.append("The runs had different hardware or thread counts, so their seconds are not comparable.")
    return found


def _beats_controls(sweep: Sweep, row: str) -> bool:
    """Whether the row is above its shuffled inputs and the noise row, by more than the test set's sampling error."""
    score, control = sweep.study.layout.score, sweep.study.layout.control
    mean, error = sweep.interval(row, score).mean, sweep.sampling_error(row, score)
    bars = [sweep.interval(row, f"shuffled_{score}").mean + Z95 * error]
    if control and sweep.scored(control):
        bars.append(sweep.interval(control, score).mean + Z95 * math.hypot(error, sweep.sampling_error(control, score)))
    return mean > max(bars)


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
