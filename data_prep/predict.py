"""`actlib predict`: sends new files through the front end and the model of a finished run. Prints CSV."""

from __future__ import annotations

import zipfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from actlib.commands import names
from actlib.console import load_tensorflow_quietly
from actlib.data.recordings import standardised
from actlib.errors import UserError
from actlib.sheets import sheet_text
from actlib.storage import read_json
from actlib.study.store import RESULT

from .logmel import FrontEnd, LogMel
from .matlab import BadFile
from .sound import BadClip, blocks, inspect
from .zuco_files import read_files

PATCHES_AT_ONCE = 64

Lines = Iterator[Sequence[Any]]


def main(options: Namespace) -> None:
    run: Path = options.run.parent if options.run.is_file() else options.run
    if not (run / RESULT).is_file():
        examples = "".join(f", such as {file.parent}" for file in sorted(run.glob(f"**/{RESULT}"))[:1])
        raise UserError(f"{run} is not a finished run. Give a folder with a {RESULT}{examples}.")
    result = read_json(run / RESULT)
    if result["diverged"]:
        raise UserError(f"{run} diverged, so it has no model.")
    predictors = {"images": _images, "audio": _audio, "zuco": _zuco}
    if (kind := result["data"]["kind"]) not in predictors:
        raise UserError(f"{run} was trained on your own arrays. Load its best.keras with keras.saving.load_model.")
    for file in options.files:
        if not file.is_file():
            raise UserError(f"There is no file {file}.")
    _, registrations = names.activations(options.activations)
    load_tensorflow_quietly()
    for register in registrations:
        register()
    header, *lines = predictors[kind](run, result, options.files)
    print(sheet_text(header, lines), end="")


def _images(run: Path, result: dict[str, Any], files: list[Path]) -> Lines:
    model = _load(run / "best.keras")
    yield "file", "class", "probability"
    for file in files:
        yield _verdict(file, np.asarray(model(_pixels(file, model.input_shape[1:])[None]))[0], None)


def _audio(run: Path, result: dict[str, Any], files: list[Path]) -> Lines:
    model, logmel = _load(run / "best.keras"), LogMel(FrontEnd(**result["data"]["front_end"]))
    yield "file", "class", "probability"
    for file in files:
        try:
            inspect(file)
            patches, outputs = logmel.patches(blocks(file, logmel.front.rate)), []
            while batch := list(islice(patches, PATCHES_AT_ONCE)):
                outputs.append(model(np.array(batch)[..., None]))
        except BadClip as reason:
            raise UserError(f"{file} cannot be classified: {reason}.") from reason
        yield _verdict(file, np.concatenate(outputs).mean(0), result["details"]["classes"])


def _zuco(run: Path, result: dict[str, Any], files: list[Path]) -> Lines:
    from actlib.models.bart_source import described
    from actlib.tasks.eeg import EegSettings, build_decoder
    from actlib.training.precision import use_precision

    settings = EegSettings(**result["settings"])
    use_precision(settings.precision)
    model = build_decoder(settings, result["row"], described(run))
    model.load_weights(run)
    yield "file", "prediction", "reference"
    for file, reading in zip(files, read_files(files), strict=True):
        if isinstance(reading, BadFile):
            raise UserError(f"{file} cannot be decoded: {reading}.")
        recordings = reading.recordings
        texts = model.decode([standardised(recording.eeg, settings.max_words) for recording in recordings])
        yield from ((str(file), text, recording.text) for text, recording in zip(texts, recordings, strict=True))


def _verdict(file: Path, probabilities: np.ndarray, classes: list[str] | None) -> Sequence[Any]:
    best = int(probabilities.argmax())
    return str(file), classes[best] if classes else best, round(float(probabilities[best]), 4)


def _load(path: Path) -> Any:
    import keras

    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, UserError):  # Keras wraps what a layer raises.
            cause = cause.__cause__ or cause.__context__
        raise cause or UserError(f"{path} is missing, damaged, or holds code: {str(error).splitlines()[0]}") from error


def _pixels(file: Path, shape: tuple[int, int]) -> np.ndarray:
    """A picture in MNIST's form: grey, of the model's size, and light on dark."""
    try:
        with Image.open(file) as opened:
            image = ImageOps.exif_transpose(opened)
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"{file} cannot be read as an image ({error}).") from error
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    grey, alpha = image.convert("LA").split()
    # On a transparent ground, the ink is what is opaque.
    pixels = np.asarray((alpha if alpha.getextrema()[0] == 0 else grey).resize(shape[::-1]), np.float32)
    ground = np.median(np.concatenate([pixels[[0, -1]].ravel(), pixels[:, [0, -1]].ravel()]))
    return 255 * np.maximum(1 - pixels / ground, 0) if ground > 127 else pixels
