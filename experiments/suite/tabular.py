"""An MLP on California housing. Its control: every non-linear row beats `identity`."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import actlib

from . import sources
from .schedule import annealed_adam

EPOCHS, BATCH, RATE = 40, 128, 0.01
SKEWED = ["AveRooms", "AveBedrms", "Population", "AveOccup"]


def load(folder: Path | None, quick: bool) -> tuple[str, np.ndarray, np.ndarray]:
    if quick and not folder:
        x, y = make_friedman1(10_000, 8, noise=1, random_state=0)
        return "Friedman's simulated table, a stand-in for California housing", x, y / y.std()
    table = sources.california(folder)
    table[SKEWED] = np.log(table[SKEWED])
    return "California housing", table[sources.COLUMNS].to_numpy(), table[sources.TARGET].to_numpy()


def build(activation: actlib.Maker) -> keras.Model:
    hidden = [keras.layers.Dense(64, activation(), kernel_initializer=activation.initializer()) for _ in range(3)]
    return keras.Sequential([keras.Input((8,)), *hidden, keras.layers.Dense(1)])


def compare(data: tuple[str, np.ndarray, np.ndarray], epochs: int = EPOCHS, **options: Any) -> Any:
    name, x, y = data
    x, x_held, y, y_held = train_test_split(x, y, test_size=0.3, random_state=0)
    x_eva, x_test, y_eva, y_test = train_test_split(x_held, y_held, test_size=0.5, random_state=0)
    scaled = StandardScaler().fit(x).transform
    return actlib.compare(
        build,
        (scaled(x), y),
        validation_data=(scaled(x_eva), y_eva),
        test_data=(scaled(x_test), y_test),
        optimizer=annealed_adam(RATE, len(x), BATCH, epochs),
        epochs=epochs,
        batch_size=BATCH,
        name=name,
        **options,
    )
