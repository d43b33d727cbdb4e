"""A summary as one coloured grid, which stays legible when a few rows are far behind the rest."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from .canvas import COLOURS, canvas
from .figures import LINE, Drawing, add_legend, short_name
from .marks import unbeaten_floors
from .ranking import Summary
from .summary_figure import GREY, gain_label

NAMES, TASK = 1.1, 0.98  # Inches for the rows' names, and for a task's column.
NARROW = 0.5  # The width of the columns for rank and time, as a share of a task's.
# By standing: the cell's colour and its strength, the sign after the gain, and the legend's words.
CELLS = {
    "better": (COLOURS[0], 0.45, " ↑", "↑ clearly better"),
    "worse": (COLOURS[1], 0.3, " ↓", "↓ clearly worse"),
    "unclear": (GREY, 0.1, "", "cannot be told apart"),
    "unstable": (COLOURS[3], 0.4, "", "ahead, but diverged"),
    "diverged": (COLOURS[1], 0.3, "", None),
}


def drawing(summary: Summary) -> Drawing:
    rows, tasks = summary.rows, list(summary.sweeps)
    figure = canvas(NAMES + TASK * (len(tasks) + 2 * NARROW), 0.6 + 0.9 * LINE * len(rows))
    axes = figure.subplots()
    rank, time = len(tasks) - 0.5 + NARROW / 2, len(tasks) - 0.5 + 3 * NARROW / 2
    for place, row in enumerate(rows):
        for column, task in enumerate(tasks):
            _cell(axes, column, place, summary, row, task)
        # A rank in one task must not pass for a rank in all of them.
        if summary.ranks(row) and summary.ranked_in(row) == summary.ranked_in(rows[0]):
            _write(axes, rank, place, f"{summary.mean_rank(row):.1f}")
        if math.isfinite(ratio := summary.time(row)):
            _write(axes, time, place, f"{ratio:.2f}x")
    columns, units = [*range(len(tasks)), rank, time], [gain_label(each.score) for each in summary.sweeps.values()]
    axes.set_xticks(columns, [*(textwrap.fill(unit, 15) for unit in units), "mean", "per\nepoch"], size=7)
    top = axes.secondary_xaxis("top")
    top.set_xticks(columns, [textwrap.fill(name, 13) for name in (*tasks, "Rank", "Time")], weight="bold")
    top.spines["top"].set_visible(False)
    axes.set_yticks(range(len(rows)), [*map(short_name, rows)])
    axes.set(xlim=(-0.5, time + NARROW / 2), ylim=(len(rows) - 0.5, -0.5), frame_on=False)
    for each in (axes, top):
        each.tick_params(length=0)
    add_legend(figure)
    return Drawing("overview", "Each row's mean gain over its baseline, and whether it is clear", figure)


def _cell(axes: Axes, x: float, y: float, summary: Summary, row: str, task: str) -> None:
    outcome, sweep = summary.outcomes[row][task], summary.sweeps[task]
    lost = sweep.diverged(row) if row in sweep.rows else 0
    # Seeds that fail wildly widen the interval until it holds 0, and that must not look like a draw.
    is_unclear = outcome.standing == "unclear" and not lost
    if is_unclear and unbeaten_floors(sweep, row) and outcome.against and not unbeaten_floors(sweep, outcome.against):
        _write(axes, x, y, "no skill shown")
        return
    colour, strength, sign, name = CELLS.get(outcome.standing, ("white", 0, "", None))
    axes.add_patch(Rectangle((x - 0.48, y - 0.45), 0.96, 0.9, color=colour, alpha=strength, linewidth=0))
    axes.plot([], [], "s", color=colour, alpha=strength, markeredgewidth=0, gid=name)
    if math.isnan(outcome.gain):
        _write(axes, x, y, outcome.standing or "no baseline", GREY)
        return
    gain = f"{outcome.gain:+z.{_decimals(summary, task)}f}".replace("-", "\N{MINUS SIGN}")
    _write(axes, x, y, gain + sign + (f", {lost} diverged" if lost else ""), size=6 if lost else 7.5)


def _decimals(summary: Summary, task: str) -> int:
    """As many as give two digits of the task's typical gain or margin."""
    sizes = [np.fmax(abs(each[task].gain), each[task].margin) for each in summary.outcomes.values()]
    return max(0, 1 - math.floor(math.log10(np.median([size for size in sizes if size > 0] or [1]))))


def _write(axes: Axes, x: float, y: float, text: str, colour: str = "black", size: float = 7.5) -> None:
    axes.text(x, y, text, ha="center", va="center_baseline", color=colour, size=size, in_layout=False)
