"""Splits from lists of file names that lie beside the class folders, as in Speech Commands."""

import unicodedata
from dataclasses import replace
from pathlib import Path, PurePosixPath

from actlib.console import first_few, say
from actlib.errors import UserError

from .clip import Clip
from .naming import split_named, squeezed

SUFFIXES = {".txt", ".lst", ".list", ".csv", ".tsv"}


def with_listed_splits(source: Path, clips: list[Clip]) -> list[Clip]:
    """Clips that no list names are for training, unless there is a list of those too."""
    lists = {
        path: split
        for path in sorted(source.glob("[!.]*"))
        if path.suffix.lower() in SUFFIXES and (split := split_named(squeezed(path.stem).replace("list", "")))
    }
    if not lists:
        return clips
    titles = first_few([path.name for path in lists])
    if any(clip.split or clip.fold for clip in clips):
        say(f"Taking the splits from the folders, not from {titles}.")
        return clips
    splits: dict[str, str] = {}
    for path, split in lists.items():
        for name in _names_in(path, clips):
            if splits.setdefault(name, split) != split:
                raise UserError(f"{titles} put {name} in both {splits[name]} and {split}. Keep it in one.")
    if "train" in lists.values() and (unlisted := [clip.name for clip in clips if clip.name not in splits]):
        raise UserError(f"None of {titles} names {first_few(unlisted)}. List those clips, or move them away.")
    say(f"Taking the splits from {titles}.")
    return [replace(clip, split=splits.get(clip.name, "train")) for clip in clips]


def _names_in(path: Path, clips: list[Clip]) -> list[str]:
    text = unicodedata.normalize("NFC", path.read_text("utf-8-sig", errors="replace"))
    lines = [PurePosixPath(line.strip().replace("\\", "/")) for line in text.splitlines() if line.strip()]
    names, labels = {clip.name for clip in clips}, {clip.label for clip in clips}
    # A published list still names the classes whose folders were moved away.
    listed = [str(line) for line in lines if len(line.parts) != 2 or line.parts[0] in labels]
    if (strays := [name for name in listed if name not in names]) or not listed:
        fault = f"{strays[0][:80]!r} is no clip there" if strays else "it names no clip there"
        raise UserError(
            f"{path} is named like a split, but {fault}. Give one name a line, such as {clips[0].name}; "
            "or move the list away; or give a clip list as SRC."
        )
    return listed
