"""The multilayer perceptron of Tables I and II."""

from collections.abc import Callable, Sequence

import keras


def mlp(
    activation: Callable[[], keras.Layer],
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

    `init` is "uniform" (kernels and biases within ±`init_scale`), "normal" (with that deviation), or "lecun" or
    "glorot", which scale each kernel to its size and start the biases at 0.
    """

    def dense(width: int, index: int, **options: str) -> keras.Layer:
        kernel, bias = (_initializer(init, init_scale, seed * 1000 + 2 * index + part) for part in (0, 1))
        bias = bias if init in ("uniform", "normal") else "zeros"
        return keras.layers.Dense(width, kernel_initializer=kernel, bias_initializer=bias, **options)

    layers = [keras.Input(shape), keras.layers.Flatten(), keras.layers.Rescaling(1 / pixel_scale)]
    for index, width in enumerate(widths, 1):
        layers += [dense(width, index, name=f"hidden{index}"), activation()]
    return keras.Sequential(
        [*layers, dense(classes, 0, name="output", activation="softmax", dtype="float32")], name="mlp"
    )


def _initializer(init: str, scale: float, seed: int) -> keras.Initializer:
    return {
        "uniform": keras.initializers.RandomUniform(-scale, scale, seed),
        "normal": keras.initializers.RandomNormal(0, scale, seed),
        "lecun": keras.initializers.LecunNormal(seed),
        "glorot": keras.initializers.GlorotUniform(seed),
    }[init]
