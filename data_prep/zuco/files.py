"""Finds ZuCo's files, and reads them in worker processes: for speed, and because a damaged one can crash SciPy."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from actlib import hardware
from actlib.console import progress_bars, say
from actlib.errors import UserError, WorkerDied, unknown
from actlib.workers.pool import Died, Pool

from .matlab import BadFile
from .word_means import Reading, read_file

TASKS = ("SR", "NR", "TSR")
FILE_NAME = re.compile(r"results(?P<subject>[A-Z0-9]+)_(?P<task>SR|NR|TSR)\.mat", re.IGNORECASE)
MEMORY_PER_BYTE = 4  # What a reader is allowed for each byte of its file. A MATLAB 5 file is unpacked whole.


def find_files(source: Path, tasks: str) -> dict[tuple[str, str], Path]:
    """Each subject's and task's file. Folders get renamed, so only the files' names count."""
    wanted = [task.strip().upper() for task in tasks.split(",")]
    for task in set(wanted) - set(TASKS):
        raise unknown("task", task, TASKS)
    if not source.is_dir():
        raise UserError(f"{source} is not a folder. Give the folder of .mat files, or a CSV file with --simulate.")
    files: dict[tuple[str, str], Path] = {}
    for path in sorted(Path(folder, name) for folder, _, names in os.walk(source, followlinks=True) for name in names):
        if match := FILE_NAME.fullmatch(path.name):
            subject, task = match["subject"].upper(), match["task"].upper()
            if task in wanted and (first := files.setdefault((subject, task), path)) != path:
                raise UserError(f"{first} and {path} are the same subject and task. Keep one of them under SRC.")
        elif path.name.lower().startswith("results") and ".mat" in path.name.lower():
            say(f"Passing over {path}: its name is not results<SUBJECT>_<SR|NR|TSR>.mat.")
    if not files:
        raise UserError(f"{source} has no file named results<SUBJECT>_<{'|'.join(wanted)}>.mat in or below it.")
    return dict(sorted(files.items()))


def read_files(paths: Sequence[Path]) -> list[Reading | BadFile]:
    """What each file holds, or why it cannot be used. As many are read at once as cores and memory allow."""
    sizes = {path: path.stat().st_size if path.exists() else 0 for path in paths}
    fit = int(hardware.memory() * hardware.GIB / (MEMORY_PER_BYTE * max(sizes.values()) + 1))
    readings: dict[Path, Reading | BadFile] = {}
    with Pool(max(1, min(hardware.cores(), fit))) as pool, progress_bars() as bars:
        bar = bars.add_task("Reading", total=len(sizes))
        for path, reading in pool.map(_read, sorted(sizes, key=sizes.__getitem__, reverse=True)):
            if isinstance(reading, Died) and reading.was_killed:
                raise WorkerDied(f"The reader of {path} {reading.how}.")
            readings[path] = BadFile("it is damaged, and crashed the reader") if isinstance(reading, Died) else reading
            bars.advance(bar)
    return [readings[path] for path in paths]


def _read(path: Path) -> Reading | BadFile:
    try:
        return read_file(path)
    except BadFile as reason:
        return reason
