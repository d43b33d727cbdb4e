"""Which clips a source holds, with their labels: a DCASE folder, class folders, or a clip list."""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from actlib.errors import UserError
from actlib.sheets import Line, read_sheet

AUDIO_SUFFIXES = {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".w64", ".caf", ".au"}
# Audio that libsndfile cannot read. Listed, so that it is reported and not silently left out.
OTHER_AUDIO_SUFFIXES = {".m4a", ".aac", ".wma", ".amr", ".webm"}
ALIASES = {"scene_label": "label", "file_name": "filename", "identifier": "group"}
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["eva", "eval", "val", "valid", "validation", "dev"], "eva"),
    **dict.fromkeys(["test", "testing"], "test"),
}
ESC_NAME = re.compile(r"(?P<fold>[1-5])-(?P<source>\d+)-[A-Z](-\d+)?")
ESC_SPLITS = {"1": "train", "2": "train", "3": "train", "4": "eva", "5": "test"}


@dataclass(frozen=True)
class Clip:
    name: str
    """Its path, relative to the source."""
    path: Path
    label: str
    split: str = ""
    group: str = ""
    """Clips of one group, such as a recording location, stay on one side of any split that we make."""


def list_clips(source: Path) -> list[Clip]:
    if source.is_file():
        return _clip_list(source)
    if not source.is_dir():
        raise UserError(f"{source} does not exist. SRC is a DCASE folder, a folder of class folders, or a clip list.")
    setups = [*source.glob("evaluation_setup")] or sorted(source.glob("*/evaluation_setup"))
    if len(setups) > 1:
        raise UserError(f"{source} holds several sets ({', '.join(s.parent.name for s in setups)}). Give one of them.")
    return _dcase(setups[0].parent) if setups else _class_folders(source)


def _dcase(root: Path) -> list[Clip]:
    meta = read_sheet(root / "meta.csv", ["filename", "label"], ["group"], aliases=ALIASES)
    known = {clip.name: clip for clip in (_clip(root / "meta.csv", root, line) for line in meta)}
    clips = []
    # fold1_test lists the same clips as fold1_evaluate, without labels.
    for split, stem in (("train", "fold1_train"), ("test", "fold1_evaluate")):
        files = [file for file in root.glob(f"evaluation_setup/{stem}.*") if file.suffix in (".txt", ".csv")]
        if len(files) != 1:
            raise UserError(f"{root / 'evaluation_setup'} must have either {stem}.txt or {stem}.csv.")
        for line in read_sheet(files[0], ["filename", "label"], aliases=ALIASES, headless=True):
            clip = _clip(files[0], root, line)
            if clip.name not in known:
                raise UserError(f"{files[0]}, line {line.number}: {clip.name} is not in meta.csv.")
            if clip.label != known[clip.name].label:
                raise UserError(
                    f"{files[0]}, line {line.number}: {clip.name} is {clip.label!r}, "
                    f"but meta.csv says {known[clip.name].label!r}."
                )
            clips.append(Clip(clip.name, clip.path, clip.label, split, known[clip.name].group))
    return clips


def _clip_list(file: Path) -> list[Clip]:
    if file.suffix.lower() in {*AUDIO_SUFFIXES, ".xlsx", ".xls", ".ods", ".zip"}:
        raise UserError(f"{file} is not a clip list. Give a folder, or a CSV file with filename and label columns.")
    lines = read_sheet(file, ["filename", "label"], ["split", "group"], aliases=ALIASES)
    clips = [_clip(file, file.parent, line) for line in lines]
    if any(clip.split for clip in clips):
        for line, clip in zip(lines, clips, strict=True):
            if not clip.split:
                raise UserError(f"{file}, line {line.number}: the split is empty. Give it on every line or on none.")
    spellings: dict[str, str] = {}
    for line, clip in zip(lines, clips, strict=True):
        if (first := spellings.setdefault(clip.label.casefold(), clip.label)) != clip.label:
            raise UserError(
                f"{file}, line {line.number}: is {clip.label!r} the class {first!r}? Spell them alike or apart."
            )
    return clips


def _clip(file: Path, root: Path, line: Line) -> Clip:
    cells = line.cells
    for column in ("filename", "label"):
        if not cells[column] or "\0" in cells[column]:
            raise UserError(f"{file}, line {line.number}: the {column} is empty or not text.")
    if (split := cells.get("split", "").lower()) and split not in SPLIT_NAMES:
        raise UserError(f"{file}, line {line.number}: the split {cells['split']!r} is not train, eva or test.")
    name = Path(os.path.normpath(cells["filename"].replace("\\", "/"))).as_posix()
    # macOS stores accents in file names decomposed, and spreadsheets store them composed.
    forms = (root / form for form in (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))))
    path = next(filter(os.path.exists, forms), root / name)
    return Clip(
        name,
        path,
        unicodedata.normalize("NFC", " ".join(cells["label"].split())),
        SPLIT_NAMES.get(split, ""),
        cells.get("group", ""),
    )


def _class_folders(source: Path) -> list[Clip]:
    """SRC/class/clip, or SRC/split/class/clip."""
    files = []
    for folder, inner, names in os.walk(source, followlinks=True):
        inner[:] = [name for name in inner if not name.startswith((".", "__MACOSX"))]
        files += [Path(folder, name).relative_to(source) for name in names if not name.startswith(".")]
    files = sorted(file for file in files if file.suffix.lower() in AUDIO_SUFFIXES | OTHER_AUDIO_SUFFIXES)
    if not files:
        raise UserError(
            f"{source} has no audio files. SRC is a DCASE folder, a folder of class folders, or a clip list."
        )
    by_split = all(file.parts[0].lower() in SPLIT_NAMES for file in files)
    if loose := [file for file in files if len(file.parts) < 2 + by_split]:
        raise UserError(f"{source / loose[0]} is in no class folder. Move it into one, or give a clip list as SRC.")
    esc = [ESC_NAME.fullmatch(file.stem) for file in files]
    by_fold = all(esc) and {ESC_SPLITS[match["fold"]] for match in esc if match} == {"train", "eva", "test"}
    clips = []
    for file, match in zip(files, esc, strict=True):
        split = (
            SPLIT_NAMES[file.parts[0].lower()] if by_split else ESC_SPLITS[match["fold"]] if match and by_fold else ""
        )
        name, label = (_printable(text) for text in (file.as_posix(), file.parts[by_split]))
        clips.append(Clip(name, source / file, label, split, match["source"] if match else ""))
    return clips


def _printable(name: str) -> str:
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
