"""The multilayer perceptron of Tables I and II."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import keras
import numpy as np

from actlib.activations import Maker


def mlp(
    activation: Maker,
    widths: Sequence[int] = (2048, 2048, 512),
    *,
    shape: Sequence[int] = (28, 28),
    classes: int = 10,
    init: str = "uniform",
    init_scale: float = 0.1,
    pixel_scale: float = 255.0,
    seed: int = 0,
) -> keras.Model:
    """A classifier of images with pixels from 0 to 255. The same seed gives the same weights with any activation.

    `init` is "uniform" (kernels and biases within ±`init_scale`), "normal" (with that deviation), or "lecun", "glorot"
    or "matched" (to the activation), which scale each kernel to its size and start the biases at 0.
    """

    def start(index: int) -> dict[str, Any]:
        seeds = seed * 1000 + 2 * index, seed * 1000 + 2 * index + 1
        if init == "matched":
            return {"kernel_initializer": activation.initializer(seeds[0])}
        kernel, bias = (_initializer(init, init_scale, each) for each in seeds)
        return {"kernel_initializer": kernel, "bias_initializer": bias if init in ("uniform", "normal") else "zeros"}

    layers = [keras.Input(shape), keras.layers.Flatten(), keras.layers.Rescaling(1 / pixel_scale)]
    if activation.gated:
        for index, width in enumerate(_gated_widths(math.prod(shape), widths, classes), 1):
            layers += [activation.feed_forward(width, name=f"hidden{index}", **start(index))]
    else:
        for index, width in enumerate(widths, 1):
            layers += [keras.layers.Dense(width, name=f"hidden{index}", **start(index)), activation()]
    output = keras.layers.Dense(classes, "softmax", name="output", dtype="float32", **start(0))
    return keras.Sequential([*layers, output], name="mlp")


def _gated_widths(inputs: int, widths: Sequence[int], classes: int) -> list[int]:
    """What to ask `feed_forward` for, so that the whole gated network has as many weights as the plain one."""

    def weights(scale: float, halves: int) -> float:
        sizes = [inputs, *(scale * width for width in widths)]
        return sum(halves * (a + 1) * b for a, b in pairwise(sizes)) + (sizes[-1] + 1) * classes

    scale = min(np.linspace(0.4, 1, 6001), key=lambda scale: abs(weights(scale, 2) - weights(1, 1)))
    return [max(1, round(1.5 * scale * width)) for width in widths]  # It keeps two thirds.


def _initializer(init: str, scale: float, seed: int) -> keras.Initializer:
    return {
        "uniform": keras.initializers.RandomUniform(-scale, scale, seed),
        "normal": keras.initializers.RandomNormal(0, scale, seed),
        "lecun": keras.initializers.LecunNormal(seed),
        "glorot": keras.initializers.GlorotUniform(seed),
    }[init]
