"""Gives each clip its split, and refuses splits that would spoil the scores."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from actlib.errors import UserError
from actlib.storage import fingerprint

from .clip import Clip
from .naming import with_joined_groups

# In the order in which they are held out.
HELD_OUT = ("test", "eva")
MOST_LISTED = 20
# Published folds can part a few recordings. If they part more than this share of the clips, they ignore recordings.
MOST_PARTED = 0.25


def split_clips(clips: list[Clip], copies: Sequence[Sequence[str]] = ()) -> list[Clip]:
    """Given splits are kept, and no recording is in two. `copies` are names of clips that hold the same sound.

    A split that is not given is the last fold of train. With no folds, each class goes 60/20/20; or, if some splits are
    given, test is a fifth of train and eva a tenth.
    """
    sounds = {name: number for number, names in enumerate(copies) for name in names}
    if copies:
        ties = [[clip.recording, ("sound", sounds.get(clip.name, clip.name))] for clip in clips]
        clips = with_joined_groups(clips, ties)
    has_folds = any(clip.fold for clip in clips)
    shares = {"test": 0.2, "eva": 0.1 if has_folds or any(clip.split for clip in clips) else 0.2}
    clips = _hold_out_folds([clip if clip.split else replace(clip, split="train") for clip in clips])
    if has_folds:
        clips = _without_parted(clips)
    else:
        _refuse_parted(clips, sounds)
    given = {clip.split for clip in clips}
    clips = _hold_out(clips, {split: share for split, share in shares.items() if split not in given})
    check_classes(clips)
    return clips


def check_classes(clips: list[Clip]) -> None:
    labels = {clip.label for clip in clips}
    if untrained := labels - {clip.label for clip in clips if clip.split == "train"}:
        raise UserError(
            f"These classes have no training clip: {', '.join(sorted(untrained))}. Add some, or remove them."
        )
    if len(labels) < 2:
        raise UserError(
            f"There must be two classes or more, but there is only: {', '.join(labels) or 'none'}. "
            "SRC is the folder that directly holds the class folders, or a clip list."
        )
    if empty := {"eva", "test"} - {clip.split for clip in clips}:
        raise UserError(
            f"No clip is left for {' or '.join(sorted(empty))}. A class needs three recordings."
            " Copies of a sound count as one, and so do the clips of a group."
        )


def _hold_out_folds(clips: list[Clip]) -> list[Clip]:
    """Makes the last fold of train the test split, and the one before it eva, unless those are given."""
    folds = sorted({clip.fold for clip in clips if clip.split == "train"} - {""}, key=_in_counting_order)
    missing = [split for split in HELD_OUT if all(clip.split != split for clip in clips)]
    moved = dict(zip(reversed(folds[1:]), missing, strict=False))
    return [
        replace(clip, split=moved[clip.fold]) if clip.split == "train" and clip.fold in moved else clip
        for clip in clips
    ]


def _in_counting_order(fold: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), fold)


def _without_parted(clips: list[Clip]) -> list[Clip]:
    """Where folds part a recording, it stays only in the split that is held out first. So test is still the fold."""
    homes = {clip.recording: split for split in reversed(HELD_OUT) for clip in clips if clip.split == split}
    parted = [clip for clip in clips if clip.split != homes.get(clip.recording, "train")]
    if len(parted) > MOST_PARTED * len(clips):
        raise UserError(
            f"The folds part the recordings: {len(parted):,} of the {len(clips):,} clips, such as {parted[0].name}, "
            "share a recording, a group or their sound with a held-out clip. Give no folds, or folds by recording."
        )
    return [clip for clip in clips if clip.split == homes.get(clip.recording, "train")]


def _refuse_parted(clips: list[Clip], sounds: dict[str, int]) -> None:
    def refuse(key: Callable[[Clip], Hashable], fault: str) -> None:
        firsts: dict[Hashable, Clip] = {}
        pairs = [(first, clip) for clip in clips if (first := firsts.setdefault(key(clip), clip)).split != clip.split]
        if pairs:
            listing = "".join(f"\n  {a.name} ({a.split}) and {b.name} ({b.split})" for a, b in pairs[:MOST_LISTED])
            more = f"\n  and {len(pairs) - MOST_LISTED:,} more" if pairs[MOST_LISTED:] else ""
            raise UserError(f"{fault} Keep each pair in one split, or give no splits:{listing}{more}")

    refuse(lambda clip: sounds.get(clip.name, clip.name), "The same sound is in two splits.")
    refuse(lambda clip: clip.recording, "Clips of one recording or group are in two splits.")


def _hold_out(clips: list[Clip], shares: dict[str, float]) -> list[Clip]:
    """Move whole groups out of train until each class has given about its share to each split."""
    groups: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for clip in clips:
        if clip.split == "train":
            groups[clip.recording][clip.label] += 1
    total = sum(groups.values(), Counter[str]())
    groups_left = Counter(label for counts in groups.values() for label in counts)
    moved: dict[tuple[str, str], str] = {}
    for split, share in shares.items():
        taken = Counter[str]()
        # Ordered by a hash, which no change of library can reshuffle.
        for group, counts in sorted(groups.items(), key=lambda item: fingerprint(item[0])):
            wanted = any(not taken[label] or taken[label] + n / 2 < share * total[label] for label, n in counts.items())
            if wanted and group not in moved and all(groups_left[label] > 1 for label in counts):
                moved[group] = split
                taken += counts
                groups_left.subtract(counts.keys())
    return [
        replace(clip, split=moved.get(clip.recording, "train")) if clip.split == "train" else clip for clip in clips
    ]
