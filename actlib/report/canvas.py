"""The look that all figures share, and saving them."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from actlib.storage import atomic_write

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
LINE_HEIGHT = 0.16  # Inches, of a title.


@contextmanager
def house_style() -> Iterator[None]:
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
        "font.size": 9.5,
        "pdf.fonttype": 42,
    }
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def canvas(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def line_style(index: int) -> dict:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index // len(COLOURS) % len(DASHES)]}


def save(figure: Figure, folder: Path, name: str, title: str = "") -> Path:
    """Write a PNG and a PDF, and return the path of the first."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [line for part in title.splitlines() for line in textwrap.wrap(part, int(13 * figure.get_figwidth()))]
    figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=9.5, color="#444")
    figure.set_figheight(figure.get_figheight() + LINE_HEIGHT * (len(lines) - 1))
    with atomic_write(folder / f"{name}.png") as draft:
        figure.savefig(draft, dpi=150)
    figure.set_layout_engine("none")  # Laid out once is enough.
    with atomic_write(folder / f"{name}.pdf") as draft:
        figure.savefig(draft, metadata={"CreationDate": None})
    return folder / f"{name}.png"
