"""The VGG-style CNN of Table V."""

from collections.abc import Sequence
from functools import partial

import keras
import numpy as np
from keras import layers

from actlib.activations import Maker

from .layers import FourierConv2D, FusedBatchNormalization

# Kernel size, filters, pooling, dropout.
CONVOLUTIONS = [
    (9, 32, "average", 0.1),
    (7, 64, "average", 0.2),
    (5, 128, None, 0.3),
    (5, 128, "average", 0.3),
    (3, 256, None, 0.4),
    (3, 256, "global", 0.4),
]
DENSE = [(512, 0.5), (1024, 0.5)]
LAYOUT = "channels_last"  # That of our patches, whatever the user's keras.json prefers.
SMALLEST_DEVIATION = 1.0  # dB. A band that is constant in training must not blow up what it meets later.


def vgg(
    activation: Maker,
    *,
    batch_norm: bool = True,
    dropout: bool = True,
    classes: int = 10,
    mean: Sequence[float] = (0.0,) * 128,
    deviation: Sequence[float] = (1.0,) * 128,
    frames: int = 128,
    momentum: float = 0.9,
    init: str = "glorot",
    seed: int = 0,
) -> keras.Model:
    """A classifier of raw log-mel patches, which it normalises with each band's `mean` and `deviation`.

    The same seed gives the same starting weights, whatever the activation and the switches. With `init="matched"`
    they are scaled to suit the activation.
    """
    initializer = {
        "glorot": keras.initializers.GlorotUniform,
        "lecun": keras.initializers.LecunNormal,
        "matched": activation.initializer,
    }[init]
    variance = np.maximum(deviation, SMALLEST_DEVIATION) ** 2
    stack = [
        keras.Input((len(mean), frames, 1)),
        layers.Normalization(axis=1, mean=list(mean), variance=variance.tolist(), dtype="float32"),
    ]

    def start(index: int) -> keras.Initializer:
        return initializer(seed * 1000 + index)

    def drop(index: int, rate: float) -> list[keras.Layer]:
        return [layers.Dropout(rate, seed=seed * 1000 + 100 + index)] if dropout else []

    convolution = partial(FourierConv2D, padding="same", data_format=LAYOUT)
    for index, (size, filters, pooling, rate) in enumerate(CONVOLUTIONS, 1):
        stack += [convolution(filters, size, kernel_initializer=start(index), name=f"conv{index}")]
        stack += [activation()]
        stack += [FusedBatchNormalization(momentum=momentum, name=f"norm{index}")] if batch_norm else []
        stack += [layers.AveragePooling2D(2, data_format=LAYOUT)] if pooling == "average" else []
        stack += [layers.GlobalAveragePooling2D(LAYOUT)] if pooling == "global" else []
        stack += drop(index, rate)
    for index, (width, rate) in enumerate(DENSE, len(CONVOLUTIONS) + 1):
        stack += [layers.Dense(width, kernel_initializer=start(index), name=f"dense{index}"), activation()]
        stack += drop(index, rate)
    stack += [layers.Dense(classes, "softmax", kernel_initializer=start(0), name="output", dtype="float32")]
    return keras.Sequential(stack, name="vgg")
