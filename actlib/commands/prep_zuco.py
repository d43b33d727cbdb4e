"""`actlib prep zuco`."""

import shlex
from argparse import Namespace

from actlib.console import say
from actlib.data_prep.output import Manifest
from actlib.data_prep.zuco.prep import Selection, Simulation, prepare, prepare_simulated
from actlib.errors import UserError
from actlib.report.markup import Table, plain_text
from actlib.settings import change, given
from actlib.sheets import read_sheet


def main(options: Namespace) -> None:
    fitting, other = (Simulation, Selection) if options.simulate else (Selection, Simulation)
    chosen = given(options, fitting)
    if stray := set(given(options, other)) - set(chosen):
        raise UserError(
            f"--{min(stray).partition('=')[0]} goes {'without' if options.simulate else 'with'} --simulate."
        )
    if options.simulate:
        if options.source.is_dir():
            raise UserError(f"With --simulate, SRC is a CSV file with a text column, but {options.source} is a folder.")
        texts = [line.cells["text"] for line in read_sheet(options.source, ["text"])]
        manifest = prepare_simulated(texts, options.out, change(Simulation(), chosen))
    else:
        manifest = prepare(options.source, options.out, change(Selection(), chosen), options.skip_bad)
    counts = (
        f"{n:,} {split} ({manifest['distinct_sentences'][split]:,} distinct)"
        for split, n in manifest["sentences"].items()
    )
    summary = [f"Sentences: {', '.join(counts)}.", *manifest["notes"]]
    print(plain_text(manifest["name"], summary, [_table(manifest)]), flush=True)
    say(f"\nNext: actlib run eeg --data {shlex.quote(str(options.out))}")


def _table(manifest: Manifest) -> Table:
    counts = {
        key: {**manifest["kept"].get(key, {}), **manifest["dropped"].get(key, {})}
        for key in manifest["kept"] | manifest["dropped"]
    }
    columns = list(dict.fromkeys(["sentences", "words", *(name for line in counts.values() for name in line)]))
    header = ["Subject and task", *(f"{'Kept' if k < 2 else 'Dropped:'} {name}" for k, name in enumerate(columns))]
    return Table(
        "Kept and dropped",
        header,
        [[key, *(str(counts[key].get(name, 0)) for name in columns)] for key in sorted(counts)],
    )
