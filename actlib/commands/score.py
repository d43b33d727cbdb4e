"""`actlib score`."""

import json
from argparse import Namespace

from actlib.errors import UserError
from actlib.report.labels import label, number
from actlib.sheets import read_sheet


def main(options: Namespace) -> None:
    lines = read_sheet(options.pairs, ["prediction", "reference"])
    for line in lines:
        if not line.cells["reference"]:
            raise UserError(
                f"{options.pairs}, line {line.number}: the reference is empty. Fill it in, or remove the line."
            )
    from actlib.text_scores import text_scores

    scores = text_scores(*([line.cells[column] for line in lines] for column in ("prediction", "reference")))
    if options.json:
        print(json.dumps({"pairs": len(lines), **scores}, indent=1))
    else:
        print(f"{'Pairs':10} {len(lines)}", *(f"{label(k):10} {number(k, v)}" for k, v in scores.items()), sep="\n")
