"""Gives each clip its split, and refuses splits that would spoil the scores."""

import os
from collections import Counter, defaultdict
from dataclasses import replace

from actlib.errors import UserError
from actlib.storage import fingerprint

from .clips import Clip


def split_clips(clips: list[Clip]) -> list[Clip]:
    """Given splits are kept. With none, each class goes 60/20/20; with no eva, a tenth of train becomes it."""
    clips = _distinct(clips)
    given = {clip.split for clip in clips}
    if given == {""}:
        clips = _hold_out([replace(clip, split="train") for clip in clips], {"test": 0.2, "eva": 0.2})
    else:
        clips = _hold_out(clips, {split: share for split, share in (("test", 0.2), ("eva", 0.1)) if split not in given})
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
            f"No clip is left for {' or '.join(sorted(empty))}. A class needs three clips, or three groups."
        )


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


def _hold_out(clips: list[Clip], shares: dict[str, float]) -> list[Clip]:
    """Move whole groups out of train until each class has given about its share to each split."""
    groups: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for clip in clips:
        if clip.split == "train":
            groups[_group(clip)][clip.label] += 1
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
    return [replace(clip, split=moved.get(_group(clip), "train")) if clip.split == "train" else clip for clip in clips]


def _group(clip: Clip) -> tuple[str, str]:
    return ("group", clip.group) if clip.group else ("clip", clip.name)
