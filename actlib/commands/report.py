"""`actlib report`."""

from argparse import Namespace
from pathlib import Path

from actlib.console import say
from actlib.report.writing import as_text, write_report


def main(options: Namespace) -> None:
    show(options.folder)


def show(folder: Path) -> None:
    print(as_text(write_report(folder)), flush=True)
    say(f"\nReport:  {folder / 'report.html'}")
