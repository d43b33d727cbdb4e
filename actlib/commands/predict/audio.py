"""The predictor of the CNN on audio: it takes what the run was trained on, sound or ready spectrograms."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from actlib.data_prep.audio import sound, spectrograms
from actlib.data_prep.audio.clip import BadClip
from actlib.data_prep.audio.logmel import FrontEnd, LogMel
from actlib.errors import UserError

from .classifier import likeliest, load_model

PATCHES_AT_ONCE = 64


def predict(run: Path, result: dict[str, Any], files: list[Path]) -> Iterator[Sequence[Any]]:
    settings = result["data"]["front_end"]
    takes_sound = "rate" in settings
    for file in files:
        if spectrograms.is_spectrogram(file) == takes_sound:
            kind = "sound files" if takes_sound else f".npy spectrograms of {settings['bands']} bands"
            raise UserError(f"{file} cannot be classified: {run} was trained on {kind}, and takes only those.")
    front_end = LogMel(FrontEnd(**settings)) if takes_sound else spectrograms.Slicer(**settings)
    inspect = sound.inspect if takes_sound else spectrograms.inspect
    model = load_model(run / "best.keras")
    yield "file", "class", "probability"
    for file in files:
        try:
            inspect(file)
            patches, outputs = front_end.read(file), []
            while batch := list(islice(patches, PATCHES_AT_ONCE)):
                outputs.append(model(np.array(batch)[..., None]))
        except BadClip as reason:
            raise UserError(f"{file} cannot be classified: {reason}.") from reason
        yield likeliest(file, np.concatenate(outputs).mean(0), result["details"]["classes"])
