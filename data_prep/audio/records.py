"""Turns checked clips into shuffled shards of patches, on every core."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from actlib import hardware
from actlib.console import progress_bars, say
from actlib.data.feeds import SPLITS
from actlib.data_prep.output import Manifest, refuse_bad
from actlib.data_prep.tfrecord import Feature, write_shard
from actlib.storage import fingerprint

from .clips import Clip
from .logmel import FrontEnd, LogMel
from .sound import BadClip, Extent, blocks, inspect
from .splitting import check_classes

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


def write_records(clips: list[Clip], front: FrontEnd, folder: Path, skip_bad: bool) -> tuple[Manifest, list[Clip]]:
    """Write the shards. Returns the manifest, and the clips that are in them."""
    extents, bad = _check(clips)
    refuse_bad(bad, "clips", skip_bad)
    check_classes(clips := [clip for clip in clips if clip.name not in bad])
    rates = Counter(extent.rate for extent in extents.values())
    front = replace(front, rate=front.rate or max(rates, key=lambda rate: (rates[rate], rate)))
    resampled = len(clips) - rates[front.rate]
    say(f"{len(clips):,} clips at {front.rate:,} Hz" + (f", {resampled:,} of them resampled." if resampled else "."))

    logmel, classes = LogMel(front), sorted({clip.label for clip in clips})
    shards = _plan(
        clips, {name: 4 * front.bands * e.samples * front.rate / e.rate / front.hop for name, e in extents.items()}
    )
    stop = threading.Event()
    with progress_bars() as bars, threadpool_limits(1), ThreadPoolExecutor(hardware.cores()) as pool:
        bar = bars.add_task("Log-mel", total=len(clips))
        writer = _Writer(logmel, classes, folder, stop, lambda: bars.advance(bar))
        try:
            list(pool.map(writer.write, shards))
        finally:
            stop.set()
    refuse_bad(late := {name: reason for shard in shards for name, reason in shard.bad.items()}, "clips", skip_bad)
    check_classes(clips := [clip for clip in clips if clip.name not in late])

    by_split = {split: [shard for shard in shards if shard.name.startswith(split)] for split in SPLITS}
    patches = {split: sum(shard.entry["records"] for shard in group) for split, group in by_split.items()}
    mean, square = np.sum([shard.sums for shard in by_split["train"]], axis=0) / (patches["train"] * front.frames)
    counts = Counter((clip.split, clip.label) for clip in clips)
    return {
        "classes": classes,
        "clips": {split: {label: counts[split, label] for label in classes} for split in SPLITS},
        "patches": patches,
        "settings": asdict(front),
        "resampled": resampled,
        "skipped": bad | late,
        "mean": mean.tolist(),
        "deviation": np.sqrt(np.maximum(square - mean**2, 0)).tolist(),
        "shards": {shard.name: shard.entry for shard in shards},
    }, clips


def _check(clips: list[Clip]) -> tuple[dict[str, Extent], dict[str, str]]:
    extents, bad = {}, {}
    with progress_bars() as bars:
        for clip in bars.track(clips, description="Checking"):
            try:
                extents[clip.name] = inspect(clip.path)
            except BadClip as reason:
                bad[clip.name] = str(reason)
    return extents, bad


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
    logmel: LogMel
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
        shard.sums = np.zeros((2, self.logmel.front.bands))
        for clip in (clip for clip in shard.clips if clip.name not in shard.bad):
            label = self.classes.index(clip.label)
            try:
                for index, patch in enumerate(self.logmel.patches(blocks(clip.path, self.logmel.front.rate))):
                    if self.stop.is_set():
                        return
                    wide = patch.astype(np.float64)
                    shard.sums += wide.sum(1), np.vecdot(wide, wide)
                    yield {"patch": patch.astype("<f4").tobytes(), "label": label, "clip": clip.name, "index": index}
            except BadClip as reason:
                shard.bad[clip.name] = str(reason)
                raise
            self.advance()
