"""Turns checked clips into shuffled shards of patches, on every core."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from actlib import hardware
from actlib.console import progress_bars
from actlib.data.feeds import SPLITS
from actlib.data_prep.output import Manifest, refuse_bad
from actlib.data_prep.tfrecord import Feature, write_shard
from actlib.storage import fingerprint

from .clip import BadClip, Clip
from .splitting import check_classes
from .survey import Survey

SHARD_BYTES = 64 << 20
FEWEST_SHARDS = 24  # So that a small set also has work for every core. Never the core count: records must not vary.


@dataclass
class Shard:
    name: str
    clips: list[Clip]
    entry: dict = field(default_factory=dict)
    bad: dict[str, str] = field(default_factory=dict)
    sums: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Each band's sum and sum of squares."""


def write_records(clips: list[Clip], survey: Survey, folder: Path, skip_bad: bool) -> tuple[Manifest, list[Clip]]:
    """Write the shards. Returns the manifest, and the clips that are in them."""
    check_classes(clips := [clip for clip in clips if clip.name not in survey.bad])
    classes, bands = sorted({clip.label for clip in clips}), survey.settings["bands"]
    shards = _plan(clips, {clip.name: 4 * bands * survey.frames[clip.name] for clip in clips})
    stop = threading.Event()
    with progress_bars() as bars, threadpool_limits(1), ThreadPoolExecutor(hardware.cores()) as pool:
        bar = bars.add_task("Patches", total=len(clips))
        writer = _Writer(survey, classes, folder, stop, lambda: bars.advance(bar))
        try:
            list(pool.map(writer.write, shards))
        finally:
            stop.set()
    refuse_bad(late := {name: reason for shard in shards for name, reason in shard.bad.items()}, "clips", skip_bad)
    check_classes(clips := [clip for clip in clips if clip.name not in late])

    by_split = {split: [shard for shard in shards if shard.name.startswith(split)] for split in SPLITS}
    patches = {split: sum(shard.entry["records"] for shard in group) for split, group in by_split.items()}
    mean, square = np.sum([shard.sums for shard in by_split["train"]], axis=0) / (
        patches["train"] * survey.settings["frames"]
    )
    counts = Counter((clip.split, clip.label) for clip in clips)
    return {
        "classes": classes,
        "clips": {split: {label: counts[split, label] for label in classes} for split in SPLITS},
        "groups": _groups(by_split),
        "patches": patches,
        "settings": survey.settings,
        "resampled": survey.resampled,
        "skipped": survey.bad | late,
        "mean": mean.tolist(),
        "deviation": np.sqrt(np.maximum(square - mean**2, 0)).tolist(),
        "shards": {shard.name: shard.entry for shard in shards},
    }, clips


def _groups(by_split: dict[str, list[Shard]]) -> dict[str, list[int]]:
    """A number for each clip, in the order of the records, which is equal for the clips of one recording."""
    numbers: dict[tuple[str, str], int] = {}
    return {
        split: [
            numbers.setdefault(clip.recording, len(numbers))
            for shard in shards
            for clip in shard.clips
            if clip.name not in shard.bad
        ]
        for split, shards in by_split.items()
    }


def _plan(clips: list[Clip], sizes: dict[str, float]) -> list[Shard]:
    limit = min(SHARD_BYTES, sum(sizes.values()) / FEWEST_SHARDS)
    shards = []
    for split in SPLITS:
        # Shuffled, since lists are sorted by class.
        members = sorted((clip for clip in clips if clip.split == split), key=lambda clip: fingerprint(clip.name))
        count = min(len(members), int(np.ceil(sum(sizes[clip.name] for clip in members) / limit)))
        shards += [Shard(f"{split}-{index:05d}.tfrecord", members[index::count]) for index in range(count)]
    return shards


@dataclass(frozen=True)
class _Writer:
    survey: Survey
    classes: list[str]
    folder: Path
    stop: threading.Event
    advance: Callable[[], None]

    def write(self, shard: Shard) -> None:
        # A clip that fails half-way has left patches behind, so the shard starts again without it.
        while not shard.entry and not self.stop.is_set():
            try:
                shard.entry = write_shard(self.folder / shard.name, self._examples(shard))
            except BadClip:
                continue

    def _examples(self, shard: Shard) -> Iterator[dict[str, Feature]]:
        shard.sums = np.zeros((2, self.survey.settings["bands"]))
        for clip in (clip for clip in shard.clips if clip.name not in shard.bad):
            label = self.classes.index(clip.label)
            try:
                for index, patch in enumerate(self.survey.front_end.read(clip.path)):
                    if self.stop.is_set():
                        return
                    wide = patch.astype(np.float64)
                    shard.sums += wide.sum(1), np.vecdot(wide, wide)
                    yield {"patch": patch.astype("<f4").tobytes(), "label": label, "clip": clip.name, "index": index}
            except BadClip as reason:
                shard.bad[clip.name] = str(reason)
                raise
            self.advance()
