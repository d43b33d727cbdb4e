"""An output folder belongs to one study, and nothing in it is overwritten by another."""

import shutil
from contextlib import ExitStack, suppress
from itertools import chain, count
from pathlib import Path

from filelock import FileLock

from actlib.console import say
from actlib.errors import UserError

from .store import LOCK, STUDY, Study

SIGNATURE = b'<meta name="generator" content="actlib">'
REPORT_FILES = ("table.csv", "table.md", "table.tex", "report.html", "figures")


def check_folder(out: Path, study: Study) -> Study:
    """The study that `out` would hold with this one added. Refuses a folder that holds something else."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give a folder for the runs.")
    # Listed first: another command records its rows before it makes their folders.
    present = [row for row in study.rows.values() if (out / row.folder).exists()]
    before = Study.read(out / STUDY) if (out / STUDY).exists() else None
    if before is None:
        check_unused(out)
    elif difference := before.difference(study):
        raise UserError(f"{out} holds runs that differ from these: there, {difference}. Choose another output folder.")
    for row in present:
        if (before is None or row.name not in before.rows) and any((out / row.folder).glob("*")):
            raise UserError(
                f"{out / row.folder} is there already, and no {STUDY} tells what made it. Choose another folder."
            )
    joined = before.joined(study) if before else study
    if len({row.folder.lower() for row in joined.rows.values()}) < len(joined.rows):
        raise UserError("Two rows' names differ in letter case alone, so on some systems they would share a folder.")
    return joined


def check_unused(out: Path) -> None:
    """Refuse a folder in which the user's own files have the names of ours."""
    taken, page = [name for name in REPORT_FILES if (out / name).exists()], out / "report.html"
    if taken and not (out / STUDY).exists() and not (page.is_file() and SIGNATURE in page.read_bytes()):
        raise UserError(f"{out / taken[0]} is not from actlib, and would be overwritten. Choose another folder.")


def enrol(out: Path, study: Study) -> None:
    """Record that `out` holds this study's runs."""
    check_folder(out, study)  # Before a lock is left in a folder that is not ours.
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / LOCK):
        check_folder(out, study).write(out / STUDY)


def enrol_anywhere(first: Path, study: Study) -> Path:
    first.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(first.parent / LOCK):
        enrol(out := folder_for(first, study), study)
    return out


def folder_for(first: Path, study: Study) -> Path:
    """The one of `first`, `first-2`, `first-3`... that holds this study already, or else the first that is free."""
    endings = [path.name.rpartition("-")[2] for path in first.parent.glob(f"{first.name}-*")]
    numbers = sorted(int(ending) for ending in endings if ending.isdecimal())
    reason = None
    for out in [first, *(first.with_name(f"{first.name}-{number}") for number in numbers)]:
        with suppress(UserError, OSError):
            before = Study.read(out / STUDY)
            # A row that is not asked for now has not been checked against today's model.
            others = [f"{row} is a row too" for row in before.rows if row not in study.rows]
            if not (difference := before.difference(study) or next(iter(others), None)):
                return out
            reason = f"{out} is kept as it is: there, {difference}."
    folders = chain([first], (first.with_name(f"{first.name}-{number}") for number in count(2)))
    out = next(out for out in folders if not out.is_file() and all(file.name == LOCK for file in out.glob("*")))
    if reason:
        say(f"{reason} This comparison goes to {out}.")
    return out


def withdraw_if_untrained(out: Path) -> None:
    """Free a folder in which no epoch was finished, so that the command can be run again with a setting mended."""
    with suppress(OSError, UserError), FileLock(out / LOCK), ExitStack() as locks:
        folders = [folder for row in Study.read(out / STUDY).rows.values() if (folder := out / row.folder).exists()]
        files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
        if (out / "slurm").exists() or any(not file.name.startswith((LOCK, "events.out.")) for file in files):
            return
        for file in files:
            if file.name == LOCK:
                locks.enter_context(FileLock(file, blocking=False))  # An OSError if another command has the run.
        for folder in folders:
            shutil.rmtree(folder)
        (out / STUDY).unlink()
