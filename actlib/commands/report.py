"""`actlib report`."""

from argparse import Namespace
from pathlib import Path

from actlib.console import say
from actlib.report.markup import plain_text
from actlib.report.tables import tables
from actlib.report.verdict import notes, verdict
from actlib.report.writing import title, write_report


def main(options: Namespace) -> None:
    show(options.folder)


def show(folder: Path) -> None:
    sweep = write_report(folder)
    print(plain_text(title(sweep), [verdict(sweep), *notes(sweep)], tables(sweep)), flush=True)
    say(f"\nReport:  {folder / 'report.html'}")
