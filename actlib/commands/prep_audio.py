"""`actlib prep audio`."""

import shlex
from argparse import Namespace

from actlib.console import say
from actlib.data_prep.audio.logmel import FrontEnd
from actlib.data_prep.audio.prep import EXAMPLES, TABLE_III, clip_counts, prepare
from actlib.data_prep.output import Manifest
from actlib.report.markup import Table, plain_text
from actlib.settings import change, given


def main(options: Namespace) -> None:
    chosen = given(options, FrontEnd)
    names = [assignment.partition("=")[0] for assignment in chosen]
    manifest = prepare(options.source, options.out, change(FrontEnd(), chosen), options.skip_bad, given=names)
    settings = manifest["settings"]
    form = f"at {settings['rate']:,} Hz" if "rate" in settings else f"of {settings['bands']} bands"
    patches = ", ".join(f"{count:,} {split}" for split, count in manifest["patches"].items())
    summary = [f"Patches {form}: {patches}.", *manifest["notes"]]
    print(plain_text(manifest["name"], summary, [_table(manifest)]), flush=True)
    say(f"\nPatches: {options.out / EXAMPLES}\nNext:    actlib run table6 --data {shlex.quote(str(options.out))}")


def _table(manifest: Manifest) -> Table:
    counts = clip_counts(manifest)
    header = ["Class", "Train + eva", "of which eva", "Test"]
    lines = {label: [train, manifest["clips"]["eva"][label], test] for label, (train, test) in counts.items()}
    if counts.keys() == TABLE_III.keys():
        header += ["Paper: train", "Paper: test"]
        lines = {label: [*line, *TABLE_III[label]] for label, line in lines.items()}
    totals = [sum(column) for column in zip(*lines.values(), strict=True)]
    return Table(
        "Table III: clips", header, [[name, *map(str, line)] for name, line in [*lines.items(), ("Total", totals)]]
    )
