"""Recordings to shards of log-mel patches."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import numpy as np

from actlib.console import first_few
from actlib.data_prep.output import Manifest, publish, recipe

from .clip import Clip
from .logmel import FrontEnd, LogMel
from .records import write_records
from .sources import list_clips
from .splitting import split_clips
from .survey import Survey, survey

EXAMPLES = "examples.png"
MOST_EXAMPLES = 50

# Table III: clips in the training and the test list. The paper's "Public Station" is public_square.
TABLE_III = {
    "airport": (599, 265),
    "bus": (622, 242),
    "metro": (603, 261),
    "metro_station": (605, 259),
    "park": (622, 242),
    "public_square": (648, 216),
    "shopping_mall": (585, 279),
    "street_pedestrian": (617, 247),
    "street_traffic": (618, 246),
    "tram": (603, 261),
}


def prepare(
    source: Path,
    out: Path,
    front: FrontEnd,
    skip_bad: bool = False,
    notes: Sequence[str] = (),
    given: Collection[str] = (),
) -> Manifest:
    """Bring `out` up to date with the source, and return its manifest.

    `notes` go into every report on the data. `given` names the settings of `front` that the user chose.
    """
    listed = list_clips(source)

    def build(folder: Path) -> Manifest:
        clips = split_clips(listed)  # First without the files' content, so that a wrong list is refused at once.
        surveyed = survey(listed, front, given, skip_bad)
        if surveyed.copies:
            clips = split_clips(listed, surveyed.copies)
        manifest, kept = write_records(clips, surveyed, folder, skip_bad)
        is_dcase = clip_counts(manifest) == TABLE_III
        name = "DCASE 2018 Task 1A" if is_dcase else source.resolve().name
        _draw_examples(kept, surveyed, folder, name)
        # The clips of the real set are 10 s long, which gives 14 patches each.
        is_papers = is_dcase and manifest["settings"] == asdict(FrontEnd(rate=48000))
        is_papers &= sum(manifest["patches"].values()) == 14 * len(kept)
        parted = sorted({clip.name for clip in listed} - {clip.name for clip in clips})
        all_notes = [*notes, *_notes(clips, list(manifest["skipped"]), parted), *_label_notes(clips, surveyed.copies)]
        return {"name": name, "is_papers": is_papers, "notes": all_notes, "parted": parted, **manifest}

    listing = [(clip.name, clip.label, clip.split, clip.group, clip.fold) for clip in listed]
    inputs = recipe((clip.path for clip in listed), listing, asdict(front), sorted(given), skip_bad)
    return publish(out, "audio", inputs, build)


def _notes(clips: list[Clip], unreadable: list[str], parted: list[str]) -> Iterator[str]:
    folds = {split: {clip.fold for clip in clips if clip.split == split} for split in ("train", "test")}
    if len(folds["test"]) == 1 and all(folds["test"]) and not folds["test"] & folds["train"]:
        yield f"The test split is fold {min(folds['test'])} alone, so the scores are not means over the folds."
    if unreadable:
        yield f"Unreadable clips left out: {len(unreadable)}."
    if parted:
        yield (
            f"Clips left out because their recording is also in a held-out fold: {len(parted):,} "
            f"({first_few(parted, 3)})."
        )


def _label_notes(clips: list[Clip], copies: list[list[str]]) -> Iterator[str]:
    labels = {clip.name: clip.label for clip in clips}
    if mixed := [" = ".join(names) for names in copies if len({labels[name] for name in names if name in labels}) > 1]:
        yield f"Sounds that stand under more than one label: {len(mixed):,} ({first_few(mixed, 3)})."


def clip_counts(manifest: Manifest) -> dict[str, tuple[int, int]]:
    clips = manifest["clips"]
    return {label: (clips["train"][label] + clips["eva"][label], clips["test"][label]) for label in manifest["classes"]}


def _draw_examples(clips: list[Clip], surveyed: Survey, folder: Path, name: str) -> None:
    from actlib.report.canvas import canvas, house_style

    examples = sorted({clip.label: clip for clip in reversed(clips) if clip.split == "train"}.items())[:MOST_EXAMPLES]
    # The loudest of the first few, so as not to show a silent one.
    patches = {label: max(islice(surveyed.front_end.read(clip.path), 16), key=np.mean) for label, clip in examples}
    is_decibels = isinstance(surveyed.front_end, LogMel)
    low, high = (-80, 20) if is_decibels else np.percentile(list(patches.values()), [1, 100])
    columns = min(5, len(examples))
    lines = -(-len(examples) // columns)
    with house_style():
        figure = canvas(2.1 * columns + 1, 2.1 * lines + 0.5)
        for place, (label, patch) in enumerate(patches.items(), 1):
            axes = figure.add_subplot(lines, columns, place, title=label, xticks=[], yticks=[])
            image = axes.imshow(patch, origin="lower", aspect="auto", vmin=low, vmax=high)
        figure.colorbar(image, ax=figure.axes, label="dB" if is_decibels else "value")
        figure.suptitle(f"One patch a class from {name}: time across, band up")
        figure.savefig(folder / EXAMPLES, dpi=100)
