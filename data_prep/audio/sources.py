"""Tells which kind of source a path is, and lists its clips."""

import os
from pathlib import Path

from actlib.console import say
from actlib.errors import UserError

from . import spectrograms
from .clip import Clip
from .folders import AUDIO_SUFFIXES, find_files, has_classes, read_folders
from .lists import read_dcase, read_list
from .naming import with_published_names
from .split_lists import with_listed_splits

# What marks a published set, in its own folder.
DCASE = "evaluation_setup"
MARKS = (DCASE, "meta/esc50.csv", "metadata/UrbanSound8K.csv")
KINDS = "SRC is a DCASE, ESC-50 or UrbanSound8K folder, a folder of class folders, or a clip list."


def list_clips(source: Path) -> list[Clip]:
    return with_published_names(_distinct(_read(source)))


def _read(source: Path) -> list[Clip]:
    if source.is_file():
        if source.suffix.lower() in {*AUDIO_SUFFIXES, spectrograms.SUFFIX, ".xlsx", ".xls", ".ods", ".zip", ".gz"}:
            raise UserError(
                f"{source} is not a clip list. Give a folder, or a CSV file with filename and label columns."
            )
        return read_list(source)
    if not source.is_dir():
        raise UserError(f"{source} does not exist. {KINDS}")
    marks = [path for mark in MARKS for path in source.glob(mark)]
    marks = marks or sorted(path for mark in MARKS for path in source.glob(f"*/{mark}"))
    if len(marks) > 1:
        names = ", ".join(mark.relative_to(source).parts[0] for mark in marks)
        raise UserError(f"{source} holds several sets ({names}). Give one of them.")
    if marks:
        return read_dcase(marks[0].parent) if marks[0].name == DCASE else read_list(marks[0])
    if not (files := find_files(source)):
        raise UserError(f"{source} has no audio files or .npy spectrograms. {KINDS}")
    if not has_classes(files) and len(tables := list(source.glob("[!.]*.[ct]sv"))) == 1:
        say(f"Taking the labels from {tables[0]}.")
        return read_list(tables[0])
    return with_listed_splits(source, read_folders(source, files))


def _distinct(clips: list[Clip]) -> list[Clip]:
    """Each file once, in an order that does not depend on the list's."""
    seen: dict[str, Clip] = {}
    for clip in sorted(clips, key=lambda clip: clip.name):
        first = seen.setdefault(os.path.realpath(clip.path), clip)
        if first.split != clip.split:
            raise UserError(f"{clip.name} is in both {first.split} and {clip.split}. Keep it in one.")
        if first.label != clip.label:
            raise UserError(f"{clip.name} is labelled both {first.label!r} and {clip.label!r}. Keep one.")
    return list(seen.values())
