"""Tables in Markdown, LaTeX and the terminal. Every cell stays text."""

import io
import re
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After \\ it would open an optional argument.
    "]": "{]}",
    "±": r"$\pm$",
    "\n": " ",
}


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    lines: list[list[str]]

    def is_text(self, column: int) -> bool:
        """Text stands to the left, numbers to the right."""
        return column == 0 or self.header[column] in ("Marks", "Verdict")


def markdown(title: str, paragraphs: list[str], tables: list[Table]) -> str:
    blocks = [f"# {_markdown(title)}", *map(_markdown, paragraphs)]
    for table in tables:
        rule = ["---" if table.is_text(column) else "--:" for column in range(len(table.header))]
        header, *lines = ([_markdown(cell) for cell in line] for line in [table.header, *table.lines])
        blocks += [
            f"**{_markdown(table.caption)}**",
            "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *lines]),
        ]
    return "\n\n".join(blocks) + "\n"


def latex(title: str, paragraphs: list[str], tables: list[Table]) -> str:
    """`table` environments that need the booktabs package. Each caption carries the notes, to be copied with it."""
    parts = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        header, *lines = (" & ".join(map(_latex, line)) + r" \\" for line in [table.header, *table.lines])
        alignment = "".join("l" if table.is_text(column) else "r" for column in range(len(table.header)))
        caption = _latex(" ".join([f"{title}. {table.caption}.", *paragraphs]))
        parts += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
        ]
        parts += [r"\toprule", header, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(parts)


def plain_text(title: str, paragraphs: list[str], tables: list[Table]) -> str:
    text = io.StringIO()
    console = Console(file=text, markup=False, emoji=False, color_system=None, force_jupyter=False, width=10_000)
    console.print(title)
    for table in tables:
        shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False)
        for column, name in enumerate(table.header):
            shown.add_column(name, justify="left" if table.is_text(column) else "right")
        for line in table.lines:
            shown.add_row(*line)
        console.print(f"\n{table.caption}")
        console.print(shown)
    console.print("\n".join(["", *paragraphs]))
    return text.getvalue().rstrip()


def _markdown(text: str) -> str:
    # An underscore inside a word is already plain.
    return re.sub(r"[\\`*<>&|$~\[\]#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)
