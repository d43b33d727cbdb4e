"""The predictor of the EEG decoder."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from actlib.data.recordings import standardised
from actlib.data_prep.zuco.files import read_files
from actlib.data_prep.zuco.matlab import BadFile
from actlib.errors import UserError
from actlib.rows import parse_row
from actlib.settings import unrecorded


def predict(run: Path, result: dict[str, Any], files: list[Path]) -> Iterator[Sequence[Any]]:
    from actlib.models.bart_source import described
    from actlib.tasks.eeg import SWITCHES, EegSettings, build_decoder
    from actlib.training.precision import use_precision

    stored = result["settings"]
    settings = EegSettings(**stored, **unrecorded(EegSettings, stored))
    use_precision(settings.precision)
    model = build_decoder(settings, parse_row(result["row"], SWITCHES), described(run))
    model.load_weights(run)
    yield "file", "prediction", "reference"
    for file, reading in zip(files, read_files(files), strict=True):
        if isinstance(reading, BadFile):
            raise UserError(f"{file} cannot be decoded: {reading}.")
        if not (recordings := reading.recordings):
            raise UserError(f"{file} cannot be decoded: it has no usable rawEEG.")
        texts = model.decode([standardised(recording.eeg, settings.max_words) for recording in recordings])
        yield from ((str(file), text, recording.text) for text, recording in zip(texts, recordings, strict=True))
