"""The predictor of the MLP on digits."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from actlib.errors import UserError

from .classifier import likeliest, load_model


def predict(run: Path, result: dict[str, Any], files: list[Path]) -> Iterator[Sequence[Any]]:
    model = load_model(run / "best.keras")
    yield "file", "class", "probability"
    for file in files:
        yield likeliest(file, np.asarray(model(_pixels(file, model.input_shape[1:])[None]))[0], None)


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
