"""Tables in Markdown and the terminal. Every cell stays text."""

import dataclasses
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table as RichTable


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    lines: list[list[str]]
    best: frozenset[tuple[int, int]] = frozenset()
    """The line and column of each cell that holds its column's best value."""
    marks: Sequence[Sequence[str]] = ()
    """For each line, the reasons to doubt it."""
    text_columns: int = 1
    """How many columns, from the left, hold no numbers."""

    def is_text(self, column: int) -> bool:
        """Text stands to the left, numbers to the right."""
        return column < self.text_columns or self.header[column] in ("Against", "Marks", "Verdict")

    def with_marks_column(self) -> Table:
        if not any(self.marks):
            return self
        lines = [[*line, ", ".join(marks)] for line, marks in zip(self.lines, self.marks, strict=True)]
        return dataclasses.replace(self, header=[*self.header, "Marks"], lines=lines, marks=())


def markdown(title: str, paragraphs: list[str], tables: list[Table]) -> str:
    blocks = [f"# {_markdown(title)}", *map(_markdown, paragraphs)]
    for table in map(Table.with_marks_column, tables):
        rule = ["---" if table.is_text(column) else "--:" for column in range(len(table.header))]
        header, *lines = ([_markdown(cell) for cell in line] for line in [table.header, *table.lines])
        blocks += [
            f"**{_markdown(table.caption)}**",
            "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *lines]),
        ]
    return "\n\n".join(blocks) + "\n"


def plain_text(title: str, paragraphs: list[str], tables: list[Table]) -> str:
    text = io.StringIO()
    console = Console(file=text, markup=False, emoji=False, color_system=None, force_jupyter=False, width=10_000)
    console.print(title)
    for table in map(Table.with_marks_column, tables):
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
