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
        # A figure travels without the notes, so it says by itself how long the runs were.
        trial = "quick trial, " * sweep.study.quick
        heading = f"{title(sweep)} ({trial}epochs: {sweep.study.settings['epochs']})"
        with house_style():
            pictures = [
                (
                    caption,
                    base64.b64encode(save(figure, folder / "figures", name, f"{caption}. {heading}").read_bytes()),
                )
                for name, caption, figure in drawings(sweep)
            ]
        page = TEMPLATES.get_template("report.html.jinja").render(
            study=sweep.study,
            verdict=paragraphs[0],
            notes=paragraphs[1:],
            tables=shown + class_tables(sweep),
            pictures=[(caption, data.decode()) for caption, data in pictures],
            machines=list({str(r.hardware | r.versions): r for r in sweep.results.values()}.values()),
        )
        write_text(folder / "report.html", page)
        write_text(folder / "table.csv", sheet_text(COLUMNS, sweep.table.astype(object).fillna("").to_numpy().tolist()))
        write_text(folder / "table.md", markdown(title(sweep), paragraphs, shown + class_tables(sweep)))
        write_text(folder / "table.tex", latex(title(sweep), paragraphs[1:], shown))
    return sweep
