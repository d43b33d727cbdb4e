"""Writes a sweep's report files."""

import base64
from pathlib import Path

import jinja2
from filelock import FileLock

from actlib.sheets import sheet_text
from actlib.storage import write_text
from actlib.study.store import LOCK, check_unused

from .canvas import house_style, save
from .figures import drawings
from .markup import latex, markdown
from .sweep import COLUMNS, Sweep, study_files
from .tables import class_tables, tables
from .verdict import notes, verdict

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("actlib.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def title(sweep: Sweep) -> str:
    return f"{sweep.study.layout.title}, on {sweep.study.data.name}"


def write_report(folder: Path) -> Sweep:
    """Write table.csv, table.md, table.tex, figures/ and report.html for the runs under the folder."""
    study_files(folder)  # Refuses a wrong folder before the lock is put there.
    check_unused(folder)
    with FileLock(folder / LOCK):
        sweep = Sweep.read(folder)
        shown, paragraphs = tables(sweep), [verdict(sweep), *notes(sweep)]
        with house_style():
            pictures = [
                (caption, save(figure, folder / "figures", name, _heading(sweep, caption)))
                for name, caption, figure in drawings(sweep)
            ]
        page = TEMPLATES.get_template("report.html.jinja").render(
            study=sweep.study,
            verdict=paragraphs[0],
            notes=paragraphs[1:],
            tables=shown + class_tables(sweep),
            pictures=[(caption, base64.b64encode(file.read_bytes()).decode()) for caption, file in pictures],
            machines=list({str(r.hardware | r.versions): r for r in sweep.results.values()}.values()),
        )
        write_text(folder / "report.html", page)
        write_text(folder / "table.csv", sheet_text(COLUMNS, sweep.table.astype(object).fillna("").to_numpy().tolist()))
        write_text(folder / "table.md", markdown(title(sweep), paragraphs, shown + class_tables(sweep)))
        write_text(folder / "table.tex", latex(title(sweep), paragraphs[1:], shown))
    return sweep


def _heading(sweep: Sweep, caption: str) -> str:
    """A figure travels without the notes, so it says by itself what was run."""
    study = sweep.study
    length = f"{'quick trial, ' * study.quick}epochs: {study.settings['epochs']}"
    return f"{title(sweep)} ({length})\n{caption}. {' '.join(study.layout.departures)}"
