"""The whole of a summary at a glance: a panel for each task, then the ranks and the cost."""

import math
import textwrap

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from actlib.metrics import Metric

from .canvas import COLOURS, canvas
from .figures import LINE, Drawing, add_legend, short_name
from .ranking import Summary

PAGE = 7  # Inches: both columns of a paper.
MOST_COLUMNS = 4
GREY = "#666"
STYLES = {
    "better": (COLOURS[0], ">", "better"),
    "worse": (COLOURS[1], "<", "worse"),
    "unclear": (GREY, "o", "unclear"),
    "unstable": (COLOURS[3], "X", "ahead, but diverged"),
    "": (GREY, "+", "too few seeds"),
}


def drawing(summary: Summary) -> Drawing:
    count, rows = len(summary.sweeps) + 2, summary.rows
    lines = math.ceil(count / MOST_COLUMNS)
    figure = canvas(PAGE, lines * (0.85 + 1.15 * LINE * len(rows)))
    panels = list(figure.subplots(lines, math.ceil(count / lines), sharey=True, squeeze=False).flat)
    for unused in panels[count:]:
        unused.remove()
    for axes in panels[:count]:
        axes.grid(axis="y")
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    panels[0].set_yticks(range(len(rows)), [*map(short_name, rows)])
    panels[0].set_ylim(len(rows) - 0.4, -0.6)
    for axes, task in zip(panels, summary.sweeps, strict=False):
        _gains(axes, summary, task)
    _bars(panels[count - 2], "Mean rank", "1 is best", [*map(summary.mean_rank, rows)], ".1f")
    if len({len(summary.ranks(row)) for row in rows} - {0}) > 1:
        _count_tasks(panels[count - 2], summary)
    _bars(panels[count - 1], "Time per epoch", "times the baseline's", [*map(summary.time, rows)], ".2f")
    add_legend(figure)
    return Drawing("summary", "Each row's gain over its baseline with the 95% interval, mean rank, and cost", figure)


def gain_label(score: Metric) -> str:
    return f"{'gain' if score.higher_is_better else 'fall'} in {score.phrase}"


def _gains(axes: Axes, summary: Summary, task: str) -> None:
    axes.axvline(0, color="black", linewidth=0.8)
    for place, row in enumerate(summary.rows):
        each = summary.outcomes[row][task]
        if each.standing == "baseline":
            axes.plot(0, place, "s", color="black", markersize=3.5, gid="baseline")
        elif math.isnan(each.gain):
            axes.text(
                0.5, place, each.standing or "no baseline", transform=axes.get_yaxis_transform(), ha="center",
                va="center", color=GREY, size=7, bbox={"color": "white", "pad": 0.5},
            )  # fmt: skip
        else:
            colour, marker, name = STYLES[each.standing]
            axes.plot([each.gain - each.margin, each.gain + each.margin], [place] * 2, color=colour, linewidth=1.2)
            axes.plot(each.gain, place, marker, color=colour, markersize=4.5, gid=name)
    axes.set_title(textwrap.fill(task, 20), y=1, weight="bold")
    axes.set_xlabel(textwrap.fill(gain_label(summary.sweeps[task].score), 22))


def _count_tasks(axes: Axes, summary: Summary) -> None:
    """A rank in one task must not pass for a rank in all of them."""
    for place, row in enumerate(summary.rows):
        axes.text(
            1, place, str(len(summary.ranks(row))), transform=axes.get_yaxis_transform(), ha="right", va="center",
            color=GREY, size=7,
        )  # fmt: skip
    axes.set(xlabel="1 is best; at right,\nthe number of tasks", xlim=(0, 1.15 * axes.get_xlim()[1]))


def _bars(axes: Axes, title: str, unit: str, values: list[float], format: str) -> None:
    known = {place: value for place, value in enumerate(values) if not math.isnan(value)}
    bars = axes.barh(list(known), list(known.values()), height=0.6, color="#bbb")
    axes.bar_label(bars, [f"{value:{format}}" for value in known.values()], padding=2, size=7)
    axes.set_title(title, y=1, weight="bold")
    axes.set(xlabel=unit, xlim=(0, 1.35 * max(known.values(), default=1)))
    axes.grid(False)
