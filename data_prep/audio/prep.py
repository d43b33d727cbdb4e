"""Recordings to shards of log-mel patches."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

import numpy as np

from actlib.data_prep.output import Manifest, publish, recipe

from .clips import Clip, list_clips
from .logmel import FrontEnd, LogMel
from .sound import blocks
from .splitting import split_clips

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


def prepare(source: Path, out: Path, front: FrontEnd, skip_bad: bool = False, notes: Sequence[str] = ()) -> Manifest:
    """Bring `out` up to date with the source, and return its manifest. `notes` go into every report on the data."""
    clips = split_clips(list_clips(source))

    def build(folder: Path) -> Manifest:
        from .records import write_records

        manifest, kept = write_records(clips, front, folder, skip_bad)
        name = "DCASE 2018 Task 1A" if clip_counts(manifest) == TABLE_III else source.resolve().name
        _draw_examples(kept, FrontEnd(**manifest["settings"]), folder, name)
        skipped = [f"Unreadable clips left out: {len(manifest['skipped'])}."] * bool(manifest["skipped"])
        # The clips of the real set are 10 s long, which gives 14 patches each.
        is_papers = clip_counts(manifest) == TABLE_III and manifest["settings"] == asdict(
            replace(FrontEnd(), rate=48000)
        )
        is_papers &= sum(manifest["patches"].values()) == 14 * len(kept)
        return {"name": name, "is_papers": is_papers, "notes": [*notes, *skipped], **manifest}

    listing = [(clip.name, clip.label, clip.split) for clip in clips]
    return publish(out, "audio", recipe((clip.path for clip in clips), listing, asdict(front), skip_bad), build)


def clip_counts(manifest: Manifest) -> dict[str, tuple[int, int]]:
    clips = manifest["clips"]
    return {label: (clips["train"][label] + clips["eva"][label], clips["test"][label]) for label in manifest["classes"]}


def _draw_examples(clips: list[Clip], front: FrontEnd, folder: Path, name: str) -> None:
    from actlib.report.canvas import canvas, house_style

    examples = sorted({clip.label: clip for clip in reversed(clips) if clip.split == "train"}.items())[:MOST_EXAMPLES]
    columns, logmel = min(5, len(examples)), LogMel(front)
    lines = -(-len(examples) // columns)
    with house_style():
        figure = canvas(2.1 * columns + 1, 2.1 * lines + 0.5)
        for place, (label, clip) in enumerate(examples, 1):
            axes = figure.add_subplot(lines, columns, place, title=label, xticks=[], yticks=[])
            patch = max(islice(logmel.patches(blocks(clip.path, front.rate)), 16), key=np.mean)  # Not a silent one.
            image = axes.imshow(patch, origin="lower", aspect="auto", vmin=-80, vmax=20)
        figure.colorbar(image, ax=figure.axes, label="dB")
        figure.suptitle(f"One patch a class from {name}: time across, mel band up")
        figure.savefig(folder / EXAMPLES, dpi=100)
