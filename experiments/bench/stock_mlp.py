"""The MLP tables as a Keras user would write them. As a script: DATA PRECISION ROW..."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import keras
import numpy as np

from actlib.data import mnist
from actlib.data.feeds import Arrays

from .stock import stock


def build(activation: str, widths: Sequence[int]) -> keras.Model:
    def dense(width: int, function: object) -> keras.Layer:
        kernel, bias = (keras.initializers.RandomUniform(-0.1, 0.1) for _ in range(2))
        return keras.layers.Dense(width, function, True, kernel, bias, *(keras.regularizers.L2(5e-5) for _ in range(2)))

    hidden = [dense(width, stock(activation)[0]) for width in widths]
    model = keras.Sequential([keras.Input((784,)), *hidden, dense(10, "softmax")])
    model.compile(keras.optimizers.Adam(1e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def flat(split: Arrays) -> tuple[np.ndarray, np.ndarray]:
    return split.x.reshape(-1, 784).astype("float32") / 255, split.y


def losses(activation: str, widths: Sequence[int], weights: list, batch: Arrays, steps: int, precision: str) -> list:
    model, (x, y), found = build(activation, widths), flat(batch), []
    model.set_weights(weights)
    for _ in range(steps):
        found.append(float(keras.losses.SparseCategoricalCrossentropy()(y, model(x))))
        model.train_on_batch(x, y)
    return found


def epoch(widths: Sequence[int], digits: Arrays, batch: int) -> Callable[[], object]:
    return partial(build("relu", widths).fit, *flat(digits), batch, verbose=0)


def main(data: str, precision: str, *rows: str) -> None:
    train, eva, test = map(flat, mnist.load(Path(data)).splits.values())
    for row in rows:
        widths, activation = row.split("+")
        model = build(activation, [int(width) for width in widths.split("-")])
        best = keras.callbacks.EarlyStopping("val_accuracy", patience=100, restore_best_weights=True)
        model.fit(*train, 100, 1, verbose=0, validation_data=eva, validation_batch_size=400, callbacks=[best])
        print(row, model.evaluate(*test, 400, verbose=0))
        model.save_weights(Path(data).with_name("stock.weights.h5"))


if __name__ == "__main__":
    main(*sys.argv[1:])
