"""A sweep's tables, as cells of text."""

import numpy as np

from .labels import label, number, phrase
from .markup import Table
from .statistics import Interval
from .sweep import Sweep
from .verdict import marks, standing


def tables(sweep: Sweep) -> list[Table]:
    """The paper's tables beside ours, then the differences from the baseline if there are any."""
    found = [_scores(sweep, caption, metrics) for caption, metrics in sweep.study.layout.tables.items()]
    return [*found, _differences(sweep)] if sweep.differences else found


def class_tables(sweep: Sweep) -> list[Table]:
    """Accuracy by class, where the runs have a confusion matrix."""
    counts = {row: confusion(sweep, row) for row in sweep.rows if sweep.scored(row)}
    if not (classes := class_names(sweep)):
        return []
    lines = [
        [name, *(f"{100 * c[k, k] / c[k].sum():.1f}" if c[k].sum() else "" for c in counts.values())]
        for k, name in enumerate(classes)
    ]
    return [Table("Test accuracy by class, %", ["Class", *counts], lines)]


def class_names(sweep: Sweep) -> list[str]:
    return next((run.details["classes"] for run in sweep.results.values() if "classes" in run.details), [])


def confusion(sweep: Sweep, row: str) -> np.ndarray:
    """Counts by true and predicted class, summed over the seeds."""
    return np.sum([run.details.get("confusion", 0) for run in sweep.scored(row)], axis=0)


def _scores(sweep: Sweep, caption: str, metrics: list[str]) -> Table:
    columns = [("Row", sweep.rows)]
    for metric in metrics:
        columns.append((label(metric), [_spread(metric, sweep.interval(row, metric)) for row in sweep.rows]))
        columns.append(("Paper", [_paper(sweep, row, metric) for row in sweep.rows]))
    columns.append(("Marks", [", ".join(marks(sweep, row)) for row in sweep.rows]))
    columns = [(name, cells) for name, cells in columns if any(cells) or name not in ("Paper", "Marks")]
    seeds = max(len(sweep.scored(row)) for row in sweep.rows)
    caption += f" (mean ± 95% interval over {seeds} seeds)" if seeds > 1 else " (one seed)"
    return Table(
        caption, [name for name, _ in columns], [list(line) for line in zip(*(c for _, c in columns), strict=True)]
    )


def _differences(sweep: Sweep) -> Table:
    score = sweep.study.layout.score
    lines = [
        [row, _spread(score, each.interval, "+"), str(each.interval.count), f"{each.p:.2g}", standing(sweep, row)]
        for row, each in sweep.differences.items()
    ]
    caption = f"Difference in {phrase(score)} from {sweep.baseline}, paired by seed (mean ± 95% interval)"
    return Table(caption, ["Row", "Difference", "Seeds", "p (Holm)", "Verdict"], lines)


def _spread(metric: str, interval: Interval, sign: str = "") -> str:
    half = f" ± {number(metric, interval.high - interval.mean)}" if interval.count > 1 else ""
    return number(metric, interval.mean, sign) + half


def _paper(sweep: Sweep, row: str, metric: str) -> str:
    value = sweep.paper(row, metric)
    return "" if value is None else f"{value}{'*' * (metric in sweep.study.layout.misprints.get(row, []))}"
