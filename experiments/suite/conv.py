"""A residual CNN with batch norm on MNIST-1D. Its control: near the 94% that the set's authors give for a CNN."""

from pathlib import Path
from typing import Any

import keras
from keras import layers

import actlib

from . import sources
from .schedule import annealed_adam

EPOCHS, BATCH, RATE = 20, 100, 0.03
CHANNELS = 16


def load(folder: Path | None, quick: bool) -> sources.Signals:
    return sources.mnist_1d()


def build(activation: actlib.Maker) -> keras.Model:
    def convolved(x: Any, width: int, stride: int = 1) -> Any:
        x = layers.Conv1D(CHANNELS, width, stride, "same", use_bias=False)(x)
        # With Keras's momentum of 0.99, the statistics would lag behind so short a run.
        return layers.BatchNormalization(momentum=0.9)(x)

    signal = keras.Input((40,))
    x = activation()(convolved(layers.Reshape((40, 1))(signal), 5, stride=2))
    for _ in range(2):
        x = activation()(x + convolved(activation()(convolved(x, 3)), 3))
    return keras.Model(signal, layers.Dense(10)(layers.GlobalAveragePooling1D()(x)))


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
        notes=["The authors of MNIST-1D give 94% for a CNN, and 68% for an MLP."],
        **options,
    )
