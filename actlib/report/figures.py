"""A sweep's figures."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .canvas import COLOURS, canvas, line_style
from .labels import label, phrase
from .sweep import Sweep
from .tables import class_names, confusion
from .verdict import Z95

WIDTH = 8
MOST_NUMBERED = 20  # Columns of a heat map that still have room for their numbers.


class Drawing(NamedTuple):
    name: str
    caption: str
    figure: Figure


def drawings(sweep: Sweep) -> Iterator[Drawing]:
    """Every figure that the finished runs have data for."""
    layout = sweep.study.layout
    if not (rows := [row for row in sweep.rows if sweep.scored(row)]):
        return
    for metric in layout.plotted or [layout.score]:
        yield Drawing(metric, f"Every seed's {phrase(metric)}", _seeds(sweep, metric))
    averaged = ", averaged over seeds" * any(len(sweep.scored(row)) > 1 for row in rows)
    yield Drawing("learning_curves", f"Learning curves{averaged}", _curves(sweep, rows))
    if probed := [row for row in rows if sweep.scored(row)[0].layers]:
        yield Drawing("dead_units", "Dead and saturated units by layer, at the best epoch", _units(sweep, probed))
    if timed := [row for row in rows if sweep.values(row, "seconds_per_epoch")]:
        yield Drawing("cost", f"{label(layout.score)} against training time", _cost(sweep, timed))
    if learnt := [row for row in probed if any(layer["shape"] for layer in sweep.scored(row)[0].layers.values())]:
        yield Drawing("learnt_shapes", "The learnt activations of each row's first seed", _shapes(sweep, learnt))
    if class_names(sweep):
        best = max(rows, key=lambda row: sweep.interval(row, "eva_accuracy").mean)
        yield Drawing("confusion", f"Test clips by class for {best}, the best row on eva", _confusion(sweep, best))


def _seeds(sweep: Sweep, metric: str) -> Figure:
    figure = canvas(WIDTH, 1.5 + 0.3 * len(sweep.rows))
    axes = figure.subplots()
    for place, row in enumerate(sweep.rows):
        values, interval = list(sweep.values(row, metric).values()), sweep.interval(row, metric)
        if interval.count > 1:
            axes.hlines(place, interval.low, interval.high, COLOURS[5], linewidth=3, label="95% interval over seeds")
            axes.plot(interval.mean, place, "|", color="black", markersize=12, label="mean")
        elif np.isfinite(error := Z95 * sweep.sampling_error(row, metric)):
            span = interval.mean - error, interval.mean + error
            axes.hlines(place, *span, "#bbb", linewidth=3, label="95% sampling error of the test set")
        axes.plot(values, [place] * len(values), "o", color=COLOURS[0], alpha=0.8, markersize=5, label="seed")
        if (paper := sweep.paper(row, metric)) is not None:
            axes.plot(paper, place, "x", color=COLOURS[1], label="paper")
    control = sweep.study.layout.control
    if control and sweep.scored(control):
        axes.axvline(
            sweep.interval(control, metric).mean, color="black", linestyle="--", linewidth=1, label="noise control"
        )
    names = [row + " (diverged)" * bool(sweep.diverged(row) and not sweep.scored(row)) for row in sweep.rows]
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=label(metric), ylim=(len(names) - 0.4, -0.6))
    axes.grid()
    _legend(figure, axes, "outside lower center", columns=5)
    return figure


def _curves(sweep: Sweep, rows: list[str]) -> Figure:
    figure = canvas(WIDTH, max(3.4, 0.8 + 0.22 * len(rows)))
    criterion = [column for column in sweep.scored(rows[0])[0].history if column.startswith("eva_")][-1]
    for axes, column in zip(figure.subplots(1, 2), ["train_loss", criterion], strict=True):
        for row in rows:
            curve = pd.concat([run.history for run in sweep.scored(row)]).groupby("epoch")[column].mean()
            axes.plot(curve, label=row, marker="." if len(curve) < 15 else "", **line_style(sweep.rows.index(row)))
        axes.set(xlabel="Epoch", ylabel=label(column))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid()
    _legend(figure, axes, "outside right center")
    return figure


def _units(sweep: Sweep, rows: list[str]) -> Figure:
    figure = canvas(WIDTH, 1.4 + 0.3 * len(rows))
    for axes, kind in zip(figure.subplots(1, 2, sharey=True), ["dead", "saturated"], strict=True):
        by_seed = [[[layer[kind] for layer in run.layers.values()] for run in sweep.scored(row)] for row in rows]
        shares = 100 * pd.DataFrame([np.mean(seeds, axis=0) for seeds in by_seed]).to_numpy()
        _heat(axes, shares, shares, 100)
        axes.set(title=f"{kind.capitalize()} units, %", xlabel="Activation, from the input on")
        axes.set_yticks(range(len(rows)), rows)
        places = np.arange(0, shares.shape[1], -(-shares.shape[1] // 12))
        axes.set_xticks(places, [str(place + 1) for place in places])
    return figure


def _cost(sweep: Sweep, rows: list[str]) -> Figure:
    figure = canvas(WIDTH, max(3.2, 0.8 + 0.22 * len(rows)))
    axes, score = figure.subplots(), sweep.study.layout.score
    for row in rows:
        index, interval = sweep.rows.index(row), sweep.interval(row, score)
        style = {"color": line_style(index)["color"], "marker": "os^D"[index // len(COLOURS) % 4], "linestyle": ""}
        seconds = sweep.interval(row, "seconds_per_epoch").mean
        axes.plot(seconds, interval.mean, label=row, **style)
        axes.vlines(seconds, interval.low, interval.high, style["color"], linewidth=1)
    axes.set(xlabel="Seconds per epoch", ylabel=label(score), xlim=(0, 1.1 * axes.get_xlim()[1]))
    axes.grid()
    _legend(figure, axes, "outside right center")
    return figure


def _shapes(sweep: Sweep, rows: list[str]) -> Figure:
    columns = min(3, len(rows))
    lines = -(-len(rows) // columns)
    figure = canvas(WIDTH, 0.8 + 2.2 * lines)
    for place, row in enumerate(rows, 1):
        axes = figure.add_subplot(lines, columns, place, title=row)
        for index, layer in enumerate(sweep.scored(row)[0].layers.values()):
            if layer["shape"]:
                axes.plot(*np.array(layer["shape"], float), label=f"layer {index + 1}", **line_style(index))
        axes.grid()
    _legend(figure, axes, "outside lower center", columns=6)
    return figure


def _confusion(sweep: Sweep, row: str) -> Figure:
    classes, counts = class_names(sweep), confusion(sweep, row)
    figure = canvas(WIDTH, min(3 + 0.35 * len(classes), 9))
    axes = figure.subplots()
    _heat(axes, counts / np.maximum(counts.sum(1, keepdims=True), 1), counts, 1)
    if len(classes) <= 3 * MOST_NUMBERED:
        axes.set_xticks(range(len(classes)), classes, rotation=40, ha="right")
        axes.set_yticks(range(len(classes)), classes)
    axes.set(xlabel="Predicted", ylabel="True")
    return figure


def _heat(axes: Axes, shades: np.ndarray, numbers: np.ndarray, darkest: float) -> None:
    image = axes.imshow(shades, cmap="Blues", vmin=0, vmax=darkest, aspect="auto")
    if shades.shape[1] > MOST_NUMBERED:
        axes.figure.colorbar(image)
        return
    for y, x in np.argwhere(np.isfinite(shades)):
        colour = "white" if shades[y, x] > darkest / 2 else "black"
        axes.text(x, y, f"{numbers[y, x]:.0f}", ha="center", va="center", color=colour, fontsize=8.5)


def _legend(figure: Figure, axes: Axes, place: Any, columns: int = 1) -> None:
    handles, names = axes.get_legend_handles_labels()
    distinct = dict(zip(names, handles, strict=True))
    figure.legend(distinct.values(), distinct.keys(), loc=place, ncols=columns)
