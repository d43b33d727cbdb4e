"""The look that all figures share, and saving them."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from actlib.storage import atomic_write

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
COLUMN = 3.4  # Inches: one column of a two-column paper.
COLUMN_FONT_SIZE, FOOTNOTE_SIZE = 8, 6.5
CHARACTER_WIDTH = 0.58  # Of the font's size, with some to spare.
PIXELS = 850  # The least width of a PNG.


@contextmanager
def house_style(font_size: float = 9.5) -> Iterator[None]:
    """For making and saving figures. Leaves the user's own matplotlib settings alone."""
    style: dict = {
        "text.parse_math": False,  # So that a $ in a name stays a $.
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.titlesize": "medium",
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
        "font.size": font_size,
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "pdf.fonttype": 42,
    }
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def canvas(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def line_style(index: int) -> dict:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index // len(COLOURS) % len(DASHES)]}


def save(figure: Figure, folder: Path, name: str, title: str = "", footnote: str = "") -> Path:
    """Write a PNG and a PDF, and return the path of the first. The PDF is for a paper, so it has no title."""
    folder.mkdir(parents=True, exist_ok=True)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)  # Or each file would lay it out again.
    for legend in figure.legends:  # Or it would follow the file's edge, onto the text that is added there.
        legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
    width, height = figure.get_size_inches()
    bottom = -_write_outside(figure, footnote, FOOTNOTE_SIZE, is_above=False)
    with atomic_write(folder / f"{name}.pdf") as draft:
        figure.savefig(draft, bbox_inches=Bbox([[0, bottom], [width, height]]), metadata={"CreationDate": None})
    top = height + _write_outside(figure, title, mpl.rcParams["font.size"], is_above=True)
    with atomic_write(folder / f"{name}.png") as draft:
        figure.savefig(draft, bbox_inches=Bbox([[0, bottom], [width, top]]), dpi=max(200, PIXELS / width))
    return folder / f"{name}.png"


def _write_outside(figure: Figure, text: str, points: float, is_above: bool) -> float:
    """Put the text beyond the figure's upper or lower edge, and return the inches that it needs."""
    characters = int(72 * figure.get_figwidth() / (CHARACTER_WIDTH * points))
    lines = [line for part in text.splitlines() for line in textwrap.wrap(part, characters, break_on_hyphens=False)]
    if not lines:
        return 0
    y, alignment = (1, "bottom") if is_above else (0, "top")
    written = figure.text(0.015, y, "\n".join(lines), va=alignment, fontsize=points, color="#444")
    return written.get_window_extent().height / figure.dpi + 0.05
