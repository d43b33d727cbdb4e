"""A sweep's figures, each as wide as one column of a paper."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from actlib.metrics import LOSSES, SECONDS, Metric

from .canvas import COLOURS, COLUMN, canvas, line_style
from .evidence import Coverage, sampling_error
from .names import display_name
from .statistics import Z95
from .sweep import Sweep
from .tables import class_names, confusion

MOST_NUMBERED = 12  # Columns of a heat map that still have room for their numbers.
MOST_NAMED = 25  # Classes that still have room for their names.
LINE = 0.17  # Inches for a line of text.
LOGARITHMIC_FROM = 30  # The ratio of the highest value to the lowest at which an axis turns logarithmic.


class Drawing(NamedTuple):
    name: str
    caption: str
    figure: Figure


def drawings(sweep: Sweep) -> Iterator[Drawing]:
    """Every figure that the finished runs have data for."""
    rows = [row for row in sweep.rows if sweep.scored(row)]
    for metric in map(sweep.metric, sweep.study.layout.plotted or [sweep.score.name]):
        if rows:
            yield Drawing(metric.name, f"Every seed's {metric.phrase}", _seeds(sweep, metric))
    if any(search.scores for search in sweep.searches.values()):
        yield Drawing("learning_rates", f"The trials' {sweep.criterion.phrase} by learning rate", _rates(sweep))
    if not sweep.best:
        return
    averaged = ", averaged over seeds" if any(len(sweep.scored(row)) > 1 for row in rows) else ""
    yield Drawing("learning_curves", f"Learning curves{averaged}", _curves(sweep, rows))
    if probed := [row for row in rows if sweep.scored(row)[0].layers]:
        yield Drawing("dead_units", "Dead and saturated units by layer, at the best epoch", _units(sweep, probed))
    if timed := [row for row in rows if sweep.measurements(row, SECONDS.name)]:
        yield Drawing("cost", f"Training time and {sweep.score.phrase}", _cost(sweep, timed))
    if learnt := [row for row in probed if any(layer["shape"] for layer in sweep.scored(row)[0].layers.values())]:
        yield Drawing("learnt_shapes", "The learnt activations of each row's first seed", _shapes(sweep, learnt))
    if confusion(sweep, sweep.best).ndim == 2:
        caption = f"Test examples by class for {sweep.best}, the best row on eva"
        yield Drawing("confusion", caption, _confusion(sweep, sweep.best))


def short_name(row: str, most: int = 28) -> str:
    """Long names lose their middle, or they would leave the axes no room."""
    return _shortened(display_name(row), most)


def add_legend(figure: Figure) -> None:
    """Below the axes, in as many columns as fit. The figure grows to hold it."""
    # Taken from the artists, since matplotlib's own list leaves out a name that starts with an underscore.
    artists = [artist for axes in figure.axes for artist in (*axes.lines, *axes.collections) if artist.get_gid()]
    handles = {str(artist.get_gid()): artist for artist in artists}
    for artist in artists:
        artist.set_gid(None)
    if not handles:
        return
    lengths = [len(name) for name in handles]

    def inches(columns: int) -> float:
        return sum(0.35 + 0.06 * max(column) for column in np.array_split(lengths, columns))

    columns = max((n for n in range(1, len(lengths) + 1) if inches(n) < figure.get_figwidth()), default=1)
    figure.set_figheight(figure.get_figheight() + 0.1 + LINE * math.ceil(len(handles) / columns))
    legend = figure.legend(
        handles.values(),
        [""] * len(handles),
        loc="outside lower center",
        ncols=columns,
        columnspacing=1,
        handlelength=1.6,
        handletextpad=0.5,
        borderpad=0,
    )
    for text, name in zip(legend.get_texts(), handles, strict=True):
        text.set_text(name)


def _shortened(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _seeds(sweep: Sweep, metric: Metric) -> Figure:
    figure = canvas(COLUMN, 0.7 + 1.2 * LINE * len(sweep.rows))
    axes = figure.subplots()
    for place, row in enumerate(sweep.rows):
        runs, interval = list(sweep.measurements(row, metric.name).values()), sweep.interval(row, metric.name)
        if interval.seeds > 1:
            covered = "seeds" if interval.coverage is Coverage.UNKNOWN else "seeds and test"
            axes.hlines(place, interval.low, interval.high, COLOURS[5], linewidth=3, gid=f"95%: {covered}")
            axes.plot(interval.mean, place, "|", color="black", markersize=9, zorder=3, gid="mean")
        elif math.isfinite(error := Z95 * sampling_error(runs)):
            axes.hlines(place, interval.mean - error, interval.mean + error, "#bbb", linewidth=3, gid="95%: test alone")
        values = [run.value for run in runs]
        axes.plot(values, [place] * len(runs), "o", color=COLOURS[0], alpha=0.8, markersize=3.5, gid="seed")
        if (paper := sweep.paper(row, metric.name)) is not None:
            axes.plot(paper, place, "x", color=COLOURS[1], markersize=5, gid="paper")
    if (control := sweep.study.layout.control) and sweep.scored(control):
        axes.axvline(sweep.mean(control, metric.name), color="black", linestyle="--", linewidth=0.8, gid="control")
    names = [short_name(row) + (f" ({lost} diverged)" if (lost := sweep.diverged(row)) else "") for row in sweep.rows]
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=metric.label, ylim=(len(names) - 0.4, -0.6))
    _finish(axes, "x")
    add_legend(figure)
    return figure


def _rates(sweep: Sweep) -> Figure:
    figure = canvas(COLUMN, 2.4)
    axes = figure.subplots()
    for index, row in enumerate(sweep.rows):
        if not (search := sweep.searches.get(row)) or not search.scores:
            continue
        style, means = line_style(index), {rate: fmean(scores) for rate, scores in search.scores.items()}
        axes.plot(
            list(means), list(means.values()), marker=".", markersize=4, linewidth=1, gid=short_name(row), **style
        )
        if search.rate is not None:
            axes.plot(search.rate, means[search.rate], "o", color=style["color"], fillstyle="none", markersize=8)
        # A rate that diverged has no score, so it is shown just above the axes.
        lost = [rate for rate, mean in means.items() if math.isnan(mean)]
        height = 1.03 + 0.12 * index / len(sweep.rows)
        axes.plot(lost, [height] * len(lost), "x", color=style["color"], markersize=4, clip_on=False,
                  transform=axes.get_xaxis_transform(), in_layout=bool(lost))  # fmt: skip
    scores = [score for search in sweep.searches.values() for trials in search.scores.values() for score in trials]
    axes.plot([], [], "o", color="#555", fillstyle="none", markersize=8, gid="chosen")
    if any(map(math.isnan, scores)):
        axes.plot([], [], "x", color="#555", markersize=4, gid="diverged")
    rates = [rate for search in sweep.searches.values() for rate in search.scores]
    axes.set(xscale="log", xlabel="Learning rate", ylabel=sweep.criterion.label)
    axes.set_xlim(min(rates) / 1.5, max(rates) * 1.5)
    ticks = sorted(set(rates))
    if len(ticks) > 5:
        ticks = [10.0**power for power in range(math.floor(math.log10(ticks[0])), math.ceil(math.log10(ticks[-1])) + 1)]
    ticks = [tick for tick in ticks if min(rates) / 1.5 <= tick <= max(rates) * 1.5] or [min(rates), max(rates)]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    _finish(axes, "y")
    _scale_to(axes, sweep.criterion, scores)
    add_legend(figure)
    return figure


def _curves(sweep: Sweep, rows: list[str]) -> Figure:
    figure = canvas(COLUMN, 3.1)
    metrics = sweep.metric(LOSSES[0].name), sweep.criterion
    for axes, metric in zip(figure.subplots(2, sharex=True), metrics, strict=True):
        drawn = []
        for row in rows:
            by_epoch: dict[float, list[float]] = {}
            for line in (line for run in sweep.scored(row) for line in run.history):
                by_epoch.setdefault(line["epoch"], []).append(line.get(metric.name, math.nan))
            curve, style = [*map(fmean, by_epoch.values())], line_style(sweep.rows.index(row))
            marker = "." if len(curve) < 15 else ""
            axes.plot(list(by_epoch), curve, marker=marker, markersize=4, linewidth=1, gid=short_name(row), **style)
            drawn += curve
        axes.set_ylabel(textwrap.fill(metric.label, 22))
        _finish(axes, "y")
        _scale_to(axes, metric, drawn)
    axes.set_xlabel("Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    add_legend(figure)
    return figure


def _units(sweep: Sweep, rows: list[str]) -> Figure:
    figure = canvas(COLUMN, 1.0 + 2 * LINE * len(rows))
    depth = max(len(sweep.scored(row)[0].layers) for row in rows)
    for axes, kind in zip(figure.subplots(2, sharex=True), ["dead", "saturated"], strict=True):
        shares = np.full((len(rows), depth), np.nan)
        for place, row in enumerate(rows):
            by_seed = [[layer[kind] for layer in run.layers.values()] for run in sweep.scored(row)]
            shares[place, : len(by_seed[0])] = 100 * np.array(by_seed, float).mean(0)
        _heat(axes, shares, shares, 100)
        axes.set_title(f"{kind.capitalize()} units, %", y=1)
        axes.set_yticks(range(len(rows)), [*map(short_name, rows)])
    places = range(0, depth, math.ceil(depth / 8))
    axes.set_xticks(places, [str(place + 1) for place in places])
    axes.set_xlabel("Activation, from the input on")
    return figure


def _cost(sweep: Sweep, rows: list[str]) -> Figure:
    figure = canvas(COLUMN, 2.1)
    axes = figure.subplots()
    for row in rows:
        index, interval = sweep.rows.index(row), sweep.interval(row, sweep.score.name)
        colour, marker = line_style(index)["color"], "os^D"[index // len(COLOURS) % 4]
        seconds = sweep.mean(row, SECONDS.name)
        axes.plot(seconds, interval.mean, marker, color=colour, markersize=4, gid=short_name(row))
        axes.plot([seconds] * 2, [interval.low, interval.high], color=colour, linewidth=1)
    axes.set(xlabel="Seconds per epoch", ylabel=sweep.score.label, xlim=(0, 1.1 * axes.get_xlim()[1]))
    _finish(axes, "x", "y")
    add_legend(figure)
    return figure


def _shapes(sweep: Sweep, rows: list[str]) -> Figure:
    columns = min(2, len(rows))
    lines = math.ceil(len(rows) / columns)
    figure = canvas(COLUMN, 0.4 + 1.4 * lines)
    for place, row in enumerate(rows, 1):
        axes = figure.add_subplot(lines, columns, place)
        axes.set_title(textwrap.fill(short_name(row, 40), 22), y=1)
        for index, layer in enumerate(sweep.scored(row)[0].layers.values()):
            if layer["shape"]:
                axes.plot(*np.array(layer["shape"], float), linewidth=1, gid=f"layer {index + 1}", **line_style(index))
        _finish(axes, "x", "y")
    add_legend(figure)
    return figure


def _confusion(sweep: Sweep, row: str) -> Figure:
    classes, counts = [_shortened(name, 20) for name in class_names(sweep)], confusion(sweep, row)
    figure = canvas(COLUMN, min(1.5 + LINE * len(classes), COLUMN))
    axes = figure.subplots()
    _heat(axes, counts / np.maximum(counts.sum(1, keepdims=True), 1), counts, 1)
    if len(classes) <= MOST_NAMED:
        size = 7 if len(classes) <= MOST_NUMBERED else 6
        axes.set_xticks(range(len(classes)), classes, rotation=90 if max(map(len, classes)) > 2 else 0, fontsize=size)
        axes.set_yticks(range(len(classes)), classes, fontsize=size)
    axes.set(xlabel="Predicted", ylabel="True")
    return figure


def _heat(axes: Axes, shades: np.ndarray, numbers: np.ndarray, darkest: float) -> None:
    image = axes.imshow(shades, cmap="Blues", vmin=0, vmax=darkest, aspect="auto", interpolation="none")
    if shades.shape[1] > MOST_NUMBERED:
        axes.figure.colorbar(image)
        return
    size = 7 if shades.shape[1] * len(f"{np.nan_to_num(numbers).max():.0f}") <= 30 else 5.5
    for y, x in np.argwhere(np.isfinite(shades)):
        colour = "white" if shades[y, x] > darkest / 2 else "black"
        axes.text(x, y, f"{numbers[y, x]:.0f}", ha="center", va="center", color=colour, size=size, in_layout=False)


def _finish(axes: Axes, *numeric: str) -> None:
    """A grid, and few enough ticks for a narrow figure."""
    axes.grid()
    for name in numeric:
        getattr(axes, f"{name}axis").set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def _scale_to(axes: Axes, metric: Metric, values: Sequence[float]) -> None:
    """One huge loss would flatten all the others on a linear axis."""
    finite = [value for value in values if math.isfinite(value)]
    if not metric.higher_is_better and finite and max(finite) > LOGARITHMIC_FROM * min(finite) > 0:
        axes.set_yscale("log")
        axes.minorticks_off()
        axes.yaxis.set_major_formatter("{x:g}")  # The default is mathematical text, which the house style turns off.
