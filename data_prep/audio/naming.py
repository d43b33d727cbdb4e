"""What names say of splits, folds and recordings."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from .clip import Clip

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["eva", "eval", "val", "valid", "validate", "validation", "dev"], "eva"),
    **dict.fromkeys(["test", "testing"], "test"),
}
FILLER = r"(?:(?:audio|clip|data|dir|file|folder|sample|set|sound|split|subset|wav)s?)*"
SPLIT = re.compile(rf"{FILLER}({'|'.join(SPLIT_WORDS)}){FILLER}")
FOLD = re.compile(r"(?:cv|k)?(?:fold|split)(\d+)")

# Published sets name a clip after the recording that it was cut from.
ESC = re.compile(r"(?P<fold>[1-5])-(?P<recording>\d+)-[A-Z](-\d+)?")
DCASE = re.compile(r"[a-z_]+-(?P<recording>[a-z]+-\d+)-\d+(-\d+)?-([abc]|s\d+)")
TUT_2016 = re.compile(r"(?P<recording>[ab]\d{3})_\d+_\d+")
SPEECH_COMMANDS = re.compile(r"(?P<recording>[0-9a-f]{8})_nohash_\d+")  # After the speaker.
URBAN_SOUND = re.compile(r"(?P<recording>\d+)-(?P<class>\d)-\d+-\d+")


def split_named(name: str) -> str:
    """The split that a name such as Val or train_set stands for, or ""."""
    match = SPLIT.fullmatch(squeezed(name))
    return SPLIT_WORDS[match[1]] if match else ""


def fold_named(name: str) -> str:
    match = FOLD.fullmatch(squeezed(name))
    return str(int(match[1])) if match else ""


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def with_published_names(clips: list[Clip]) -> list[Clip]:
    """Fills in the groups, and ESC's folds, that the source left out but the files' names give."""
    stems = [clip.path.stem for clip in clips]
    esc, urban = [ESC.fullmatch(stem) for stem in stems], [URBAN_SOUND.fullmatch(stem) for stem in stems]
    # Dates have UrbanSound8K's form too. Its names are known by their second number, which is the class's.
    classes = {(clip.label, match["class"]) for clip, match in zip(clips, urban, strict=True) if match}
    is_urban = len(classes) == len(dict(classes)) == len({number for _, number in classes}) > 1
    folds = {match["fold"] for match in esc if match}
    has_folds = all(esc) and folds > {"4", "5"} and not any(clip.split or clip.fold for clip in clips)
    named = []
    for clip, stem, esc_match, urban_match in zip(clips, stems, esc, urban, strict=True):
        match = esc_match or DCASE.fullmatch(stem) or TUT_2016.fullmatch(stem) or (urban_match if is_urban else None)
        match = match or (None if clip.split else SPEECH_COMMANDS.fullmatch(stem))
        if match:
            clip = replace(clip, group=clip.group or match["recording"], fold=match["fold"] if has_folds else clip.fold)
        named.append(clip)
    return named


def with_joined_groups(clips: list[Clip], ties: Sequence[Iterable[Hashable]]) -> list[Clip]:
    """Puts clips into one group if they share a tie, directly or through others. `ties` has an entry for each clip."""
    leaders = list(range(len(clips)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    first_with: dict[Hashable, int] = {}
    for index, own in enumerate(ties):
        for tie in own:
            leaders[leader(index)] = leader(first_with.setdefault(tie, index))
    members: dict[int, list[Clip]] = {}
    for index, clip in enumerate(clips):
        members.setdefault(leader(index), []).append(clip)
    names = {index: min(clip.group or clip.name for clip in group) for index, group in members.items() if group[1:]}
    return [replace(clip, group=names.get(leader(index), clip.group)) for index, clip in enumerate(clips)]
