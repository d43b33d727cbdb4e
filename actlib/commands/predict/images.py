"""The predictor of the MLP on digits."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from actlib.data.framing import MNIST_BOX, framed
from actlib.errors import UserError

from .classifier import likeliest, load_model


def predict(run: Path, result: dict[str, Any], files: list[Path]) -> Iterator[Sequence[Any]]:
    model = load_model(run / "best.keras")
    shape, box = model.input_shape[1:], _box(result["data"])
    yield "file", "class", "probability"
    for file in files:
        ink = read_ink(file)
        pixels = framed(ink, shape, box) if box else np.asarray(Image.fromarray(ink).resize(shape[::-1])).clip(0, 255)
        yield likeliest(file, np.asarray(model(pixels[None]))[0], None)


def _box(data: dict[str, Any]) -> int:
    """As measured on the training pictures. Runs that did not record it get MNIST's, if that is what they learnt."""
    is_mnist = data["is_papers"] or data["name"].endswith("of MNIST's digits")
    return data["front_end"].get("box", MNIST_BOX if is_mnist else 0)


def read_ink(file: Path) -> np.ndarray:
    """A picture in MNIST's colours: light on black, from 0 to 255."""
    try:
        with Image.open(file) as opened:
            image = ImageOps.exif_transpose(opened)
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"{file} cannot be read as an image ({error}).") from error
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    grey, alpha = image.convert("LA").split()
    # On a transparent ground, the ink is what is opaque.
    pixels = np.asarray(alpha if alpha.getextrema()[0] == 0 else grey, np.float32)
    ground = float(np.median(np.concatenate([pixels[[0, -1]].ravel(), pixels[:, [0, -1]].ravel()])))
    return np.maximum(ground - pixels, 0) * (255 / ground) if ground > 127 else np.maximum(pixels - ground, 0)
