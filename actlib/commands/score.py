"""`actlib score`."""

import json
from argparse import Namespace

from actlib.errors import UserError
from actlib.metrics import TEXT_SCORES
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
        shown = [f"{each.label:10} {each.text(scores[each.name])}" for each in TEXT_SCORES if each.name in scores]
        print(f"{'Pairs':10} {len(lines)}", *shown, sep="\n")
