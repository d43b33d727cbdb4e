"""A plain MLP of 24 layers, with no normalisation and no shortcut, on MNIST-1D.

Its control: SELU with its matched weights trains, where sigmoid does not.
"""

from pathlib import Path
from typing import Any

import keras

import actlib

from . import sources
from .schedule import annealed_adam

EPOCHS, BATCH, RATE = 400, 50, 0.003


def load(folder: Path | None, quick: bool) -> sources.Signals:
    return sources.mnist_1d()


def build(activation: actlib.Maker) -> keras.Model:
    hidden = [keras.layers.Dense(48, activation(), kernel_initializer=activation.initializer()) for _ in range(24)]
    return keras.Sequential([keras.Input((40,)), *hidden, keras.layers.Dense(10)])


def compare(data: sources.Signals, epochs: int = EPOCHS, **options: Any) -> Any:
    return actlib.compare(
        build,
        data.train,
        validation_data=data.eva,
        test_data=data.test,
        optimizer=annealed_adam(RATE, len(data.train[0]), BATCH, epochs),
        epochs=epochs,
        batch_size=BATCH,
        name="MNIST-1D",
        **options,
    )
