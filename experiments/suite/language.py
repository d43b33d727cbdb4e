"""A character Transformer on Shakespeare, which takes gated rows too. Its control: far below a bigram model's loss."""

from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import keras
import numpy as np
from keras import layers

import actlib

from . import sources
from .schedule import annealed_adam

EPOCHS, BATCH, RATE = 12, 32, 0.01
CONTEXT, WIDTH, HEADS = 16, 32, 2
TRAINED = 0.7  # `compare` holds out the rest.


def load(folder: Path | None, quick: bool) -> tuple[str, str]:
    if quick and not folder:
        return "Python's help text, a stand-in for Shakespeare", " ".join("".join(topics.values()).split())[:200_000]
    return "Tiny Shakespeare", sources.shakespeare(folder)


def windows(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Characters, and the one after each. No character is in two windows, so none can be in two splits."""
    codes = np.unique(list(text), return_inverse=True)[1]
    cut = codes[: len(codes) - len(codes) % (CONTEXT + 1)].reshape(-1, CONTEXT + 1)
    return cut[:, :-1], cut[:, 1:]


def bigram_loss(x: np.ndarray, y: np.ndarray) -> float:
    """The cross-entropy of counted pairs, plus one each: fitted on the training windows, scored on the test windows."""
    trained, tested = round(TRAINED * len(x)), round((1 - TRAINED) / 2 * len(x))
    counts = np.ones((max(x.max(), y.max()) + 1,) * 2)
    np.add.at(counts, (x[:trained], y[:trained]), 1)
    return float(-np.log(counts / counts.sum(1, keepdims=True))[x[-tested:], y[-tested:]].mean())


@keras.saving.register_keras_serializable("actlib")
class Positions(keras.Layer):
    """Adds a learnt vector for each place in the window."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.vectors = self.add_weight(shape=shape[1:], initializer="uniform")

    def call(self, x: Any) -> Any:
        return x + self.vectors


def build(activation: actlib.Maker, symbols: int) -> keras.Model:
    characters = keras.Input((CONTEXT,), dtype="int32")
    x = Positions()(layers.Embedding(symbols, WIDTH)(characters))
    normed = layers.LayerNormalization()(x)
    x += layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(normed, normed, use_causal_mask=True)
    x += activation.feed_forward(4 * WIDTH, WIDTH)(layers.LayerNormalization()(x))
    return keras.Model(characters, layers.Dense(symbols)(layers.LayerNormalization()(x)))


def compare(data: tuple[str, str], epochs: int = EPOCHS, **options: Any) -> Any:
    name, text = data
    x, y = windows(text)
    symbols = int(max(x.max(), y.max())) + 1
    return actlib.compare(
        lambda activation: build(activation, symbols),
        (x, y),
        ordered=True,
        metric="loss",
        optimizer=annealed_adam(RATE, round(TRAINED * len(x)), BATCH, epochs),
        epochs=epochs,
        batch_size=BATCH,
        name=name,
        notes=[f"The loss is in nats a character. A bigram model has {bigram_loss(x, y):.2f} on the test text."],
        **options,
    )
