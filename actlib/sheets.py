"""Tables of text as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from actlib.errors import UserError

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"
HEADER_WITHIN = 50  # Lines.
LIMIT = 256 << 20  # Bytes.

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Line(NamedTuple):
    number: int
    cells: dict[str, str]


def read_sheet(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    aliases: Mapping[str, str] = {},
    headless: bool = False,
) -> list[Line]:
    """The named columns of a UTF-8 table, as stripped text that is never read as a number or a missing value.

    The header is the first line that has the required names, in any letter case and with any usual separator. What
    stands above it, and empty lines, are passed over. A `headless` file may instead be just the required columns.
    An alias counts only if no column has the name that it stands for.
    """
    lines = _read_lines(path)
    wanted = [*required, *optional]

    def names(cells: list[str]) -> list[str]:
        plain = [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]
        return [name if aliases.get(name) in plain else aliases.get(name, name) for name in plain]

    for start, line in enumerate(islice(lines, HEADER_WITHIN)):
        for separator in SEPARATORS:
            header = names(next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []))
            if set(required) <= set(header):
                if twice := [name for name in wanted if header.count(name) > 1]:
                    raise UserError(
                        f"{path}, line {start + 1}: there are two {twice[0]!r} columns, by that name or by names "
                        f"that mean the same. Call just one of them {twice[0]!r}."
                    )
                # With a single column, a comma is part of the text.
                rows = _rows(path, lines, start + 1, separator if len(header) > 1 else NO_SEPARATOR)
                return _columns(path, ((n, cells) for n, cells in rows if names(cells) != header), header, wanted)
    if headless:
        separator = max(SEPARATORS, key="".join(lines[:HEADER_WITHIN]).count)
        return _columns(path, _rows(path, lines, 0, separator), list(required), wanted)
    first = next((line.strip()[:80] for line in lines if line.strip()), "")
    raise UserError(f"{path} needs a header line with {' and '.join(map(repr, required))}, but it starts: {first!r}")


def sheet_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A CSV file's text in which no cell becomes a formula. `read_sheet` gives the cells back unchanged."""
    text = io.StringIO()
    guarded = ([f"'{c}" if isinstance(c, str) and FORMULA.match(c) else c for c in row] for row in [header, *rows])
    csv.writer(text, lineterminator="\n").writerows(guarded)
    return text.getvalue()


def _read_lines(path: Path) -> list[str]:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if path.stat().st_size > LIMIT:
        raise UserError(f"{path} is over the limit of 256 MiB for a table of text.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readlines()
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _rows(path: Path, lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        (line.rstrip(" \n") + "\n" for line in lines[start:]), delimiter=separator, skipinitialspace=True, strict=True
    )
    number = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}: the quotes do not add up ({error}). Put the whole cell in double quotes, "
            "and double those inside it."
        ) from error


def _columns(path: Path, rows: Iterable[tuple[int, list[str]]], header: list[str], wanted: list[str]) -> list[Line]:
    width = max(place for place, name in enumerate(header, 1) if name)
    needed = max(place for place, name in enumerate(header, 1) if name in wanted[:2])
    found = []
    for number, cells in rows:
        if any(cell.strip() for cell in cells[width:]) or len(cells) < needed:
            raise UserError(
                f"{path}, line {number}: there are {width} columns, but this line has {len(cells)}. "
                "Give every line the same columns, and put quotes around text that contains the separator."
            )
        named = {name: cell.strip() for name, cell in zip(header, cells + [""] * len(header), strict=False)}
        found.append(Line(number, {name: _unguarded(named[name]) for name in wanted if name in named}))
    if not found:
        raise UserError(f"{path} has no rows.")
    return found


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
