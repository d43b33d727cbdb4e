"""The predictor of the CNN on audio."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from actlib.data_prep.audio.logmel import FrontEnd, LogMel
from actlib.data_prep.audio.sound import BadClip, blocks, inspect
from actlib.errors import UserError

from .classifier import likeliest, load_model

PATCHES_AT_ONCE = 64


def predict(run: Path, result: dict[str, Any], files: list[Path]) -> Iterator[Sequence[Any]]:
    model, logmel = load_model(run / "best.keras"), LogMel(FrontEnd(**result["data"]["front_end"]))
    yield "file", "class", "probability"
    for file in files:
        try:
            inspect(file)
            patches, outputs = logmel.patches(blocks(file, logmel.front.rate)), []
            while batch := list(islice(patches, PATCHES_AT_ONCE)):
                outputs.append(model(np.array(batch)[..., None]))
        except BadClip as reason:
            raise UserError(f"{file} cannot be classified: {reason}.") from reason
        yield likeliest(file, np.concatenate(outputs).mean(0), result["details"]["classes"])
