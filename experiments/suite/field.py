"""A coordinate network that fits a photograph, scored on held-out pixels.

Its control: sine, set up as in "Implicit Neural Representations with Periodic Activation Functions" (SIREN), is ahead
of ReLU.
"""

from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers
from PIL import Image
from scipy.stats import norm
from sklearn.datasets import load_sample_image

import actlib

from .schedule import annealed_adam

EPOCHS, BATCH, RATE = 500, 128, 0.003
FREQUENCY = 30  # SIREN's factor on the first layer.
SPREAD = 0.37 * FREQUENCY  # The deviation of that layer's inputs to the activation, at the start.
TRAINED = 0.7  # `compare` holds out the rest.


def load(folder: Path | None, quick: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's place and colour, both from -1 to 1."""
    photo = np.asarray(Image.fromarray(load_sample_image("flower.jpg")).crop((120, 24, 504, 408)).reduce(3))
    axis = np.linspace(-1, 1, len(photo))
    return np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2), photo.reshape(-1, 3) / 127.5 - 1


def growth(activation: actlib.Maker) -> float:
    """How many times as large the activation's outputs become when normal inputs are as wide as the first layer's."""
    z = norm.ppf(np.linspace(0.0005, 0.9995, 1000))[:, None]
    function = activation.function()
    wide, usual = (np.linalg.norm(function(spread * z)) for spread in (SPREAD, 1))
    return float(f"{wide / usual:.3g}")


def build(activation: actlib.Maker) -> keras.Model:
    start = keras.initializers.RandomUniform
    return keras.Sequential(
        [
            keras.Input((2,)),
            layers.Dense(64, kernel_initializer=start(-0.5, 0.5), bias_initializer=start(-0.5, 0.5)),
            layers.Rescaling(FREQUENCY),
            activation(),
            # A function without bounds would pass the factor on, and start far worse than it need.
            layers.Rescaling(1 / growth(activation)),
            *(layers.Dense(64, activation(), kernel_initializer=activation.initializer()) for _ in range(2)),
            layers.Dense(3),
        ]
    )


def compare(data: tuple[np.ndarray, np.ndarray], epochs: int = EPOCHS, **options: Any) -> Any:
    return actlib.compare(
        build,
        data,
        optimizer=annealed_adam(RATE, round(TRAINED * len(data[0])), BATCH, epochs),
        epochs=epochs,
        batch_size=BATCH,
        name="a photograph of a flower",
        **options,
    )
