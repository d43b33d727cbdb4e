"""Writes a sweep's report files, and shows it in a terminal or a notebook."""

import base64
import dataclasses
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from filelock import BaseFileLock, FileLock

from actlib.errors import UserError
from actlib.sheets import sheet_text
from actlib.storage import fingerprint, read_json, write_json, write_text
from actlib.study.folder import check_unused
from actlib.study.store import LOCK

from .latex import latex
from .markup import markdown, plain_text
from .sweep import COLUMNS, Sweep
from .tables import class_tables, tables
from .verdict import notes, title, verdict

if TYPE_CHECKING:
    from .figures import Drawing

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("actlib.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
DRAWN = ".drawn.json"
"""In figures/, it records what they were drawn from."""


def as_text(sweep: Sweep) -> str:
    return plain_text(title(sweep), [verdict(sweep), *notes(sweep)], tables(sweep))


def as_html(sweep: Sweep) -> str:
    """A fragment, for a notebook."""
    template = TEMPLATES.get_template("notebook.html.jinja")
    return template.render(title=title(sweep), tables=tables(sweep), paragraphs=[verdict(sweep), *notes(sweep)])


def write_report(folder: Path) -> Sweep:
    """Write table.csv, table.md, table.tex, figures/ and report.html for the runs under the folder."""
    return write_sweep(lambda: Sweep.read(folder), folder)


def write_sweep(read: Callable[[], Sweep], out: Path) -> Sweep:
    """The runs are read under the lock, so that of two commands that end together the later one reports them all."""
    if not (out / LOCK).exists():
        read()  # Refuses a wrong folder before a lock is left in it.
    with claim(out):
        sweep = read()
        study, shown, said, noted = sweep.study, tables(sweep), verdict(sweep), notes(sweep)
        source = [dataclasses.replace(study, commands=[]), sweep.results, sweep.searches]
        page = TEMPLATES.get_template("report.html.jinja").render(
            heading=study.layout.title,
            subheading=f"On {study.data.name}",
            study=study,
            verdict=said,
            notes=noted,
            tables=shown + class_tables(sweep),
            pictures=pictures(out, source, lambda: _drawings(sweep), title(sweep), footnote(sweep)),
            machines=list({str(run.hardware | run.versions): run for run in sweep.results.values()}.values()),
        )
        write_text(out / "report.html", page)
        write_text(out / "table.csv", sheet_text(COLUMNS, sweep.lines))
        write_text(out / "table.md", markdown(title(sweep), [said, *noted], shown + class_tables(sweep)))
        write_text(out / "table.tex", latex(f"{study.name}-{study.data.name}", title(sweep), noted, shown))
    return sweep


def claim(out: Path) -> BaseFileLock:
    """The lock of a folder for a report. Refuses one in which a user's files would be overwritten."""
    if out.is_file():
        raise UserError(f"{out} is a file. Give a folder for the report.")
    check_unused(out)
    out.mkdir(parents=True, exist_ok=True)
    return FileLock(out / LOCK)


def footnote(sweep: Sweep) -> str:
    """A figure travels without the notes, so it says by itself where its runs are not what a reader would assume."""
    study = sweep.study
    found = [f"Quick check, epochs: {study.settings.get('epochs')}."] if study.quick else []
    if study.quick or study.layout.departures:
        found += [f"On {study.data.name}.", *study.layout.departures]
    if sweep.missing:
        found.append(f"Partial: {len(sweep.missing)} of {len(study.runs)} runs are missing.")
    return " ".join(found)


def pictures(
    out: Path, source: Any, draw: Callable[[], Iterable[Drawing]], heading: str, note: str
) -> list[tuple[str, str]]:
    """Each figure's caption, and its PNG in base 64. They are drawn only if their `source` or our code has changed."""
    folder, code = out / "figures", [file.read_text("utf-8") for file in sorted(Path(__file__).parent.glob("*.py"))]
    stamp = fingerprint(repr(source), code)
    try:
        before = read_json(folder / DRAWN)
    except OSError, UserError:
        before = {}
    captions = before.get("captions", {})
    present = {file.name: file for file in folder.glob("*")}
    files = {f"{name}.{kind}" for name in captions for kind in ("png", "pdf")}
    if before.get("stamp") != stamp or not files <= present.keys():
        from .canvas import COLUMN_FONT_SIZE, house_style, save  # matplotlib is slow to import.

        for name in (files | {DRAWN}) & present.keys():
            present[name].unlink()
        captions = {}
        with house_style(COLUMN_FONT_SIZE):
            for name, caption, figure in draw():
                stem = re.sub(r"[^\w-]", "_", name)[:100]  # A user's metric can have any name.
                captions[stem] = caption
                save(figure, folder, stem, f"{heading}\n{caption}", note)
        if captions:
            write_json(folder / DRAWN, {"stamp": stamp, "captions": captions})
    return [(text, base64.b64encode((folder / f"{name}.png").read_bytes()).decode()) for name, text in captions.items()]


def _drawings(sweep: Sweep) -> Iterable[Drawing]:
    from .figures import drawings

    return drawings(sweep)
