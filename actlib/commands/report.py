"""`actlib report`."""

from argparse import Namespace
from pathlib import Path

from actlib.console import say
from actlib.report.markup import print_tables
from actlib.report.tables import tables
from actlib.report.verdict import notes, verdict
from actlib.report.writing import title, write_report


def main(options: Namespace) -> None:
    show(options.folder)


def show(folder: Path) -> None:
    sweep = write_report(folder)
    print_tables(title(sweep), [verdict(sweep), *notes(sweep)], tables(sweep))
    say(f"\nReport:  {folder / 'report.html'}")
