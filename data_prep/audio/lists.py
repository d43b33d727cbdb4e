"""Clips from tables: a user's own list, ESC-50's and UrbanSound8K's, and DCASE's."""

import os
import unicodedata
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from actlib.errors import UserError
from actlib.sheets import Line, read_sheet

from .clip import Clip
from .naming import fold_named, split_named, with_joined_groups

ALIASES = {
    **dict.fromkeys(["file_name", "slice_file_name", "fname", "file", "path", "filepath", "file_path"], "filename"),
    **dict.fromkeys(["scene_label", "category", "class", "class_name"], "label"),
    **dict.fromkeys(["kfold", "fold_id", "cv_fold"], "fold"),
}
GROUPS = ["group", "identifier", "src_file", "source_file", "fsid", "fs_id", "recording", "recording_id", "group_id"]
# These give the split only if they hold nothing but names of splits.
MAYBE_SPLITS = ["set", "subset", "partition", "fold"]
# Where the files may be, from the list's folder. ESC-50 and UrbanSound8K keep theirs in an audio folder beside it.
ROOTS = [".", "audio", "../audio", "audio/audio", ".."]
SUBFOLDERS = ["", "fold{fold}", "{label}"]
LINES_TO_TRY = 20


def read_list(file: Path) -> list[Clip]:
    lines = read_sheet(file, ["filename", "label"], ["split", *MAYBE_SPLITS, *GROUPS], aliases=ALIASES)
    lines = _with_split_column(lines)
    root, subfolder = _find_files(file, lines)
    clips = [_clip(file, root, line, subfolder) for line in lines]
    has_splits, has_folds = any(clip.split for clip in clips), any(clip.fold for clip in clips)
    are_numbered = any(clip.fold.isdecimal() for clip in clips)
    spellings: dict[str, str] = {}
    for line, clip in zip(lines, clips, strict=True):
        place = f"{file}, line {line.number}"
        if has_splits and not clip.split:
            raise UserError(f"{place}: the split is empty. Give it on every line or on none.")
        if has_folds and clip.split in ("", "train"):
            if not clip.fold:
                raise UserError(f"{place}: the fold is empty. Give it on every line or on none.")
            if are_numbered and not clip.fold.isdecimal():
                raise UserError(f"{place}: the fold {line.cells['fold']!r} is not a number, as the others are.")
        if (first := spellings.setdefault(clip.label.casefold(), clip.label)) != clip.label:
            raise UserError(f"{place}: is {clip.label!r} the class {first!r}? Spell them alike or apart.")
    ties = [[(name, _key(line.cells[name])) for name in GROUPS if line.cells.get(name)] for line in lines]
    return with_joined_groups(clips, ties)


def read_dcase(root: Path) -> list[Clip]:
    meta = read_sheet(root / "meta.csv", ["filename", "label"], GROUPS, aliases=ALIASES)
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
            clips.append(replace(clip, split=split, group=known[clip.name].group, fold="1"))
    return clips


def _with_split_column(lines: list[Line]) -> list[Line]:
    if "split" not in lines[0].cells:
        for name in MAYBE_SPLITS:
            if all(split_named(line.cells.get(name, "")) for line in lines):
                return [Line(number, {**cells, "split": cells[name], name: ""}) for number, cells in lines]
    return lines


def _find_files(file: Path, lines: list[Line]) -> tuple[Path, str]:
    """The first root and subfolder in which any of a sample of the files lies."""
    sample = lines[:: max(1, len(lines) // LINES_TO_TRY)]
    for root in (file.parent / name for name in ROOTS):
        for subfolder in SUBFOLDERS:
            if any(os.path.exists(_clip(file, root, line, subfolder).path) for line in sample):  # noqa: PTH110
                return root, subfolder
    return file.parent, ""


def _clip(file: Path, root: Path, line: Line, subfolder: str = "") -> Clip:
    cells = line.cells
    for column in ("filename", "label"):
        if not cells[column] or "\0" in cells[column]:
            raise UserError(f"{file}, line {line.number}: the {column} is empty or not text.")
    if not (split := split_named(cells.get("split", ""))) and cells.get("split"):
        raise UserError(f"{file}, line {line.number}: the split {cells['split']!r} is not train, eva or test.")
    label, fold = _plain(cells["label"]), _key(cells.get("fold", ""))
    fold = fold_named(fold) or fold
    name = Path(os.path.normpath(Path(subfolder.format(fold=fold, label=label), cells["filename"].replace("\\", "/"))))
    # macOS stores accents in file names decomposed, and spreadsheets store them composed.
    forms = (root / form for form in (str(name), *(unicodedata.normalize(form, str(name)) for form in ("NFC", "NFD"))))
    path = next(filter(os.path.exists, forms), root / name)
    return Clip(name.as_posix(), path, label, split, next(filter(None, map(cells.get, GROUPS)), ""), fold)


def _key(text: str) -> str:
    """Equal for spellings of a fold or a group that a spreadsheet may turn into each other, such as 1, 01 and 1.0."""
    with suppress(ValueError):
        # Python reads 1_2 as 12, and rounds numbers of over 15 digits.
        if "_" not in text and (number := float(text)).is_integer() and abs(number) < 1e15:
            return str(int(number))
    return _plain(text).casefold()


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))
