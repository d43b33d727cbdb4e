"""The small Keras models that stand for a user's own. `activation` makes a new layer or function at each call."""

from collections.abc import Callable
from typing import Any

import keras
from keras import layers

from .workload import BLOCKS, CLASSES, FEATURES, FILTERS, HEADS, SIDE, TOKENS, VOCABULARY, WIDTH, Network

type Activation = Callable[[], Any]


def build(network: Network, activation: Activation) -> keras.Model:
    if network.kind == "transformer":
        inputs = keras.Input((TOKENS,), dtype="int32")
        x = _transformer(inputs, activation)
    elif network.kind == "cnn":
        x = inputs = keras.Input((SIDE, SIDE, 1))
        for filters in FILTERS:
            x = layers.MaxPooling2D()(layers.Conv2D(filters, 3, activation=activation())(x))
        x = layers.Flatten()(x)
    else:
        x = inputs = keras.Input((FEATURES,))
        for width in network.widths:
            x = layers.Dense(width, activation())(x)
    return keras.Model(inputs, layers.Dense(CLASSES, "softmax")(x))


def compiled(model: keras.Model, learning_rate: float = 1e-3, **options: Any) -> keras.Model:
    model.compile(
        keras.optimizers.Adam(learning_rate), "sparse_categorical_crossentropy", metrics=["accuracy"], **options
    )
    return model


def _transformer(tokens: keras.KerasTensor, activation: Activation) -> keras.KerasTensor:
    x = layers.Embedding(VOCABULARY, WIDTH)(tokens)
    for _ in range(BLOCKS):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(WIDTH)(layers.Dense(2 * WIDTH, activation())(x)))
    return layers.GlobalAveragePooling1D()(x)
