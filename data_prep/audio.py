"""`actlib prep audio`: recordings to shards of log-mel patches."""

import shlex
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

import numpy as np

from actlib.console import say
from actlib.report.markup import Table, plain_text
from actlib.settings import change, given

from .clips import Clip, list_clips
from .logmel import FrontEnd, LogMel
from .output import Manifest, publish, recipe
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


def main(options: Namespace) -> None:
    manifest = prepare(options.source, options.out, change(FrontEnd(), given(options, FrontEnd)), options.skip_bad)
    patches = ", ".join(f"{count:,} {split}" for split, count in manifest["patches"].items())
    summary = [f"Patches at {manifest['settings']['rate']:,} Hz: {patches}.", *manifest["notes"]]
    print(plain_text(manifest["name"], summary, [_table(manifest)]), flush=True)
    say(f"\nPatches: {options.out / EXAMPLES}\nNext:    actlib run table6 --data {shlex.quote(str(options.out))}")


def prepare(source: Path, out: Path, front: FrontEnd, skip_bad: bool = False, notes: Sequence[str] = ()) -> Manifest:
    """Bring `out` up to date with the source, and return its manifest. `notes` go into every report on the data."""
    clips = split_clips(list_clips(source))

    def build(folder: Path) -> Manifest:
        from .audio_records import write_records

        manifest, kept = write_records(clips, front, folder, skip_bad)
        name = "DCASE 2018 Task 1A" if _counts(manifest) == TABLE_III else source.resolve().name
        _draw_examples(kept, FrontEnd(**manifest["settings"]), folder, name)
        skipped = [f"Unreadable clips left out: {len(manifest['skipped'])}."] * bool(manifest["skipped"])
        # The clips of the real set are 10 s long, which gives 14 patches each.
        is_papers = _counts(manifest) == TABLE_III and manifest["settings"] == asdict(replace(FrontEnd(), rate=48000))
        is_papers &= sum(manifest["patches"].values()) == 14 * len(kept)
        return {"name": name, "is_papers": is_papers, "notes": [*notes, *skipped], **manifest}

    listing = [(clip.name, clip.label, clip.split) for clip in clips]
    return publish(out, "audio", recipe((clip.path for clip in clips), listing, asdict(front), skip_bad), build)


def _counts(manifest: Manifest) -> dict[str, tuple[int, int]]:
    clips = manifest["clips"]
    return {label: (clips["train"][label] + clips["eva"][label], clips["test"][label]) for label in manifest["classes"]}


def _table(manifest: Manifest) -> Table:
    counts = _counts(manifest)
    header = ["Class", "Train + eva", "of which eva", "Test"]
    lines = {label: [train, manifest["clips"]["eva"][label], test] for label, (train, test) in counts.items()}
    if counts.keys() == TABLE_III.keys():
        header += ["Paper: train", "Paper: test"]
        lines = {label: [*line, *TABLE_III[label]] for label, line in lines.items()}
    totals = [sum(column) for column in zip(*lines.values(), strict=True)]
    return Table(
        "Table III: clips", header, [[name, *map(str, line)] for name, line in [*lines.items(), ("Total", totals)]]
    )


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
