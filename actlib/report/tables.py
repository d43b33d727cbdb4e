"""A sweep's tables, as cells of text."""

import math
from collections.abc import Sequence

import numpy as np

from actlib.metrics import Metric

from .evidence import Coverage, Interval
from .marks import marks
from .markup import Table
from .sweep import Sweep, direction
from .verdict import listed, standing

MOST_METRICS = 6
"""In one table. Further ones go on in another."""
SMALLEST_SHOWN_P = 1e-4


def tables(sweep: Sweep) -> list[Table]:
    """The study's scores, beside the paper's, and then the differences from the baselines if there are any."""
    found: list[Table] = []
    for caption, metrics in sweep.study.layout.tables.items():
        for start in range(0, len(metrics), MOST_METRICS):
            part = [sweep.metric(name) for name in metrics[start : start + MOST_METRICS]]
            found.append(_scores(sweep, f"{caption}, continued" if start else caption, part, is_first=not found))
    return [*found, _differences(sweep)] if sweep.differences else found


def class_tables(sweep: Sweep) -> list[Table]:
    """Accuracy by class, where the runs have a confusion matrix."""
    if not (classes := class_names(sweep)):
        return []
    counts = {row: matrix for row in sweep.rows if (matrix := confusion(sweep, row)).ndim == 2}
    lines = [
        [name, *(f"{100 * c[k, k] / c[k].sum():.1f}" if c[k].sum() else "" for c in counts.values())]
        for k, name in enumerate(classes)
    ]
    return [Table("Test accuracy by class, %", ["Class", *counts], lines)]


def class_names(sweep: Sweep) -> list[str]:
    return next(
        ([*map(str, run.details["classes"])] for run in sweep.results.values() if "confusion" in run.details), []
    )


def confusion(sweep: Sweep, row: str) -> np.ndarray:
    """Counts by true and predicted class, summed over the seeds."""
    return np.sum([run.details["confusion"] for run in sweep.scored(row) if "confusion" in run.details], axis=0)


def spread(metric: Metric, mean: float, margin: float, sign: str = "") -> str:
    """The mean ± the margin, to the same decimal place."""
    if math.isnan(margin):
        return metric.text(mean, sign)
    size = max(abs(mean), margin)
    if metric.format.endswith("g") and 1e-4 <= size < 1e7:
        decimals = max(0, int(metric.format[1:-1]) - 1 - math.floor(math.log10(size)))
        if sign and margin > 0:  # A difference is known to far fewer digits than the scores are.
            decimals = min(decimals, max(0, 1 - math.floor(math.log10(margin))))
        return f"{mean:{sign}.{decimals}f} ± {margin:.{decimals}f}"
    return f"{metric.text(mean, sign)} ± {metric.text(margin)}"


def _scores(sweep: Sweep, caption: str, metrics: list[Metric], is_first: bool) -> Table:
    rows, skipped = sweep.rows, list(sweep.study.skipped)
    intervals = {metric: [sweep.interval(row, metric.name) for row in rows] for metric in metrics}
    columns, best = [("Row", rows), *(_settings(sweep) if is_first else [])], set()
    for metric, column in intervals.items():
        cells = [spread(metric, each.mean, each.margin) for each in column]
        best |= {(line, len(columns)) for line in _best_lines(sweep, metric, column)}
        columns.append((metric.label, cells))
        if any(paper := [_paper(sweep, row, metric.name) for row in rows]):
            columns.append(("Paper", paper))
    header = [name for name, _ in columns]
    lines = [list(line) for line in zip(*(cells for _, cells in columns), strict=True)]
    lines += [[row, *[""] * (len(header) - 1)] for row in skipped]
    doubts = [*(marks(sweep, row) for row in rows), *(["not run"] for _ in skipped)]
    return Table(f"{caption} ({_covered(intervals)})", header, lines, frozenset(best), doubts)


def _settings(sweep: Sweep) -> list[tuple[str, list[str]]]:
    """Columns for what the rows do not have in common."""
    columns, rates, weights = [], sweep.learning_rates, sweep.weights
    if sweep.searches or len(set(rates.values()) - {None}) > 1:
        columns.append(("Rate", ["" if rate is None else f"{rate:g}" for rate in rates.values()]))
    if len(set(weights.values())) > 1:
        columns.append(("Weights", [f"{weights[row]:,}" if row in weights else "" for row in sweep.rows]))
    return columns


def _best_lines(sweep: Sweep, metric: Metric, column: Sequence[Interval]) -> list[int]:
    """Where the best mean stands, as printed. The control and rows that diverged do not compete."""
    means = {
        line: each.mean
        for line, (row, each) in enumerate(zip(sweep.rows, column, strict=True))
        if each.seeds and not sweep.diverged(row) and row != sweep.study.layout.control
    }
    if metric.higher_is_better is None or len(means) < 2:
        return []
    best = metric.text(max(means.values(), key=lambda mean: direction(metric) * mean))
    return [line for line, mean in means.items() if metric.text(mean) == best]


def _covered(intervals: dict[Metric, list[Interval]]) -> str:
    counts = sorted({each.seeds for column in intervals.values() for each in column} - {0})
    if counts in ([], [1]):
        return "one seed" if counts else "no scores"
    seeds = f"{counts[0]} seeds" if len(counts) == 1 else f"up to {counts[-1]} seeds"
    tested = [
        metric.label
        for metric, column in intervals.items()
        if {each.coverage is Coverage.UNKNOWN for each in column if each.seeds} == {False}
    ]
    if not tested:
        return f"mean ± 95% interval over {seeds} alone"
    scope = "" if len(tested) == len(intervals) else f", for {listed(tested)},"
    return f"mean ± 95% interval over {seeds} and{scope} the test sample"


def _differences(sweep: Sweep) -> Table:
    lines = []
    for row, each in sweep.differences.items():
        gap, word = each.interval, standing(sweep, row)
        if word in ("better", "worse") and gap.coverage is Coverage.UNKNOWN:
            word += " on this test set"
        p = f"{each.p:.2g}" if each.p >= SMALLEST_SHOWN_P else f"<{SMALLEST_SHOWN_P}"
        lines.append([row, each.against, spread(sweep.score, gap.mean, gap.margin, "+"), str(gap.seeds), p, word])
    is_known = all(each.interval.coverage is not Coverage.UNKNOWN for each in sweep.differences.values())
    covered = "the seeds and the test sample" if is_known else "the seeds"
    caption = f"Difference in {sweep.score.phrase}, paired by seed (mean ± 95% interval over {covered})"
    return Table(caption, ["Row", "Against", "Difference", "Seeds", "p (Holm)", "Verdict"], lines)


def _paper(sweep: Sweep, row: str, metric: str) -> str:
    value = sweep.paper(row, metric)
    return "" if value is None else f"{value}{'*' * (metric in sweep.study.layout.misprints.get(row, []))}"
