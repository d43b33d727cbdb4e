"""Clips from folders that are named after their classes, perhaps with a level of splits or folds."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

from actlib.console import first_few, say
from actlib.errors import UserError

from . import spectrograms
from .clip import Clip
from .naming import SPLIT_WORDS, fold_named, split_named, squeezed

AUDIO_SUFFIXES = {
    *(".wav", ".wave", ".bwf", ".w64", ".rf64", ".aif", ".aiff", ".aifc", ".caf", ".au", ".snd", ".sph", ".nist"),
    *(".flac", ".wv", ".ape", ".ogg", ".oga", ".opus", ".mp3", ".mp2", ".mpga", ".aac", ".ac3", ".amr", ".wma"),
    *(".m4a", ".m4b", ".mp4", ".mov", ".3gp", ".3gpp", ".3ga", ".webm", ".weba", ".mka", ".mkv", ".avi"),
}
# Parts of a data set, of which it is not sure what split they would be.
UNCLEAR = re.compile(r"(unlabell?ed|unsorted|holdout|heldout|evaluate|evaluation|development|trainval)(set|data)?")
# ESC-50 and TUT 2016 have a class of trains.
ALSO_CLASSES = {"train", "valid"}
LAYOUTS = "SRC/class/clip or SRC/train/class/clip, with val and test beside train"


def find_files(source: Path) -> list[Path]:
    """The sound files below a folder, or else its spectrograms, relative to it. Says what else is there."""
    files, visited = [], set()
    for folder, inner, names in os.walk(source, followlinks=True):
        # A link to a folder above would lead round and round.
        visited.add((os.path.realpath(folder), here := Path(folder).relative_to(source)))
        inner[:] = [
            name
            for name in inner
            if not name.startswith((".", "__MACOSX"))
            and not any((os.path.realpath(Path(folder, name)), above) in visited for above in (here, *here.parents))
        ]
        files += [here / name for name in names if not name.startswith(".")]
    suffixes = Counter(file.suffix.lower() for file in files)
    wanted = AUDIO_SUFFIXES if AUDIO_SUFFIXES & suffixes.keys() else {spectrograms.SUFFIX}
    others = Counter(f.suffix.lower() or f.name for f in files if len(f.parts) > 1 and f.suffix.lower() not in wanted)
    if others:
        say(f"Passing over files that are not clips: {first_few([f'{n:,} {kind}' for kind, n in others.items()])}.")
    return sorted(file for file in files if file.suffix.lower() in wanted)


def has_classes(files: list[Path]) -> bool:
    """False if the clips lie in one heap, or straight in the folders of splits or folds."""
    folders = {file.parent.parts for file in files}
    return len({name for parts in folders for name in parts if not _is_part(name)}) > 1


def read_folders(source: Path, files: list[Path]) -> list[Clip]:
    folders = {file.parent.parts for file in files}
    # The level of the folders that are splits or folds, if there is one.
    level = next((k for k in (0, 1) if all(len(parts) > k and _is_part(parts[k]) for parts in folders)), None)
    class_level = 1 if level == 0 else 0
    if level == 1 and len({parts[1] for parts in folders}) < 2:
        level = None
    if loose := [file for file in files if len(file.parent.parts) <= class_level]:
        raise UserError(f"{source / loose[0]} is in no class folder. Move it into one, or give a clip list as SRC.")
    _check_classes(source, {parts[class_level:] for parts in folders}, has_parts=level is not None)
    clips = []
    for file in files:
        part = "" if level is None else file.parts[level]
        name, label = _printable(file.as_posix()), _printable(file.parts[class_level])
        clips.append(Clip(name, source / file, label, split_named(part), fold=fold_named(part)))
    return clips


def _is_part(name: str) -> bool:
    return bool(split_named(name) or fold_named(name))


def _check_classes(source: Path, folders: set[tuple[str, ...]], has_parts: bool) -> None:
    """Refuses folders that would become classes, but look like parts of a data set."""
    inner = defaultdict(set)
    for label, *below in folders:
        inner[label].update(below[:1])

    def refuse(names: set[str], reason: str) -> UserError:
        return UserError(
            f"In {source}, the folders {first_few(sorted(names))} {reason}. Lay the clips out as {LAYOUTS}, "
            "and move the rest away; or give a clip list as SRC."
        )

    parts = {name for name in inner if _is_part(name) or UNCLEAR.fullmatch(squeezed(name))}
    is_class = len(parts) == 1 and all(
        name.lower() in ALSO_CLASSES and (has_parts or not inner[name]) for name in parts
    )
    if parts and not is_class:
        splits = {name for name in parts if _is_part(name) and inner[name]}
        if splits and splits != inner.keys():
            raise refuse(inner.keys() - splits, f"stand beside {first_few(sorted(splits))}, but are no splits or folds")
        raise refuse(parts, "are named like parts of a data set, not like classes")
    words = {(name, SPLIT_WORDS[w]) for name in inner for w in re.findall("[a-z]+", name.lower()) if w in SPLIT_WORDS}
    if len({split for _, split in words}) > 1:
        raise refuse({name for name, _ in words}, "are named like splits, not like classes")
    if not has_parts:
        counts = Counter(name for names in inner.values() for name in names)
        shared = {name for name, count in counts.items() if count > 1}
        if len(shared) > 1 or any(map(_is_part, counts)):
            held = first_few(sorted(shared or filter(_is_part, counts)))
            raise refuse(
                {name for name in inner if inner[name]}, f"hold {held}, so it is unclear which are the classes"
            )


def _printable(name: str) -> str:
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
