"""`actlib report`."""

from argparse import Namespace
from pathlib import Path

from actlib.console import say
from actlib.errors import UserError
from actlib.report import summary, writing
from actlib.report.shards import find_studies
from actlib.report.sweep import Sweep
from actlib.study.store import STUDY


def main(options: Namespace) -> None:
    folders, out = options.folders, options.out or options.folders[0]
    if len(folders) > 1 and not options.out:
        raise UserError("Several folders need --out DIR, to say where their summary goes.")
    shards, *others = find_studies(folders)
    if others:
        show_summary(folders, out)
    elif (out / STUDY).exists() and not out.samefile(shards.first):
        raise UserError(f"{out} holds a study, whose report this one would replace. Choose another output folder.")
    else:
        _print(writing.as_text(writing.write_sweep(lambda: Sweep.of(find_studies(folders)[0]), out)), out)


def show(folder: Path) -> None:
    """Write and print the report of one study."""
    _print(writing.as_text(writing.write_report(folder)), folder)


def show_summary(folders: list[Path], out: Path) -> None:
    _print(summary.as_text(summary.write_summary(folders, out)), out)


def _print(text: str, out: Path) -> None:
    print(text, flush=True)
    say(f"\nReport:  {out / 'report.html'}")
