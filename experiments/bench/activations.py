"""Each activation, forward and backward, on a large tensor and inside a small model's step."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from actlib.console import load_tensorflow_quietly

from .race import Line, Options, Timing, agree, timed

FOURFOLD = ("gelu", "isrlu", "chebyshev2", "chebyshev3", "poly2", "poly3", "neg_pos_poly")
TURNS = 5  # In each repeat.
SMALL_STEPS = 50


def activations(options: Options) -> Iterator[Line]:
    load_tensorflow_quietly()
    import tensorflow as tf

    from actlib.activations import get, names

    from .stock import stock

    x, upstream = (tf.random.stateless_normal([options.scaled(16), 128, 128, 32], [0, seed]) for seed in (0, 1))

    def both_ways(function: Callable, weights: list) -> Callable[[], Any]:
        @tf.function(autograph=False)
        def step(x: tf.Tensor, upstream: tf.Tensor) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = function(x)
            return [y, *tape.gradient(y, [x, *weights], upstream)]

        return partial(step, x, upstream)

    relu = both_ways(get("relu"), [])
    relu()
    for name in names():
        layer = get(name)
        ours, theirs = both_ways(layer, layer.weights), both_ways(*stock(name))
        for found, expected in zip(ours(), theirs(), strict=True):
            agree(name, found, expected, 1e-3 * (1 + np.abs(expected).max()))
        timings = _interleaved({"actlib": ours, "stock": theirs, "our ReLU": relu}, options)
        yield Line(f"{name}, large", timings[0], timings[1], 4 if name in FOURFOLD else 0.9)
        if name != "relu":
            yield Line(f"{name}, large", timings[0], timings[2], 1 / 1.5)
    for name, mode in product(["relu", "gelu"], ["eager", "graph"]):
        ours, theirs = _small_steps([get(name), get(name)], mode), _small_steps([stock(name)[0]] * 2, mode)
        agree(name, ours(), theirs(), 1e-4)
        timings = _interleaved({"actlib": ours, "stock": theirs}, options)
        yield Line(f"{name}, {SMALL_STEPS} steps of a small model, {mode}", timings[0], timings[1], 1)


def _small_steps(functions: list, mode: str) -> Callable[[], Any]:
    import keras

    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(64, function) for function in functions]
    model = keras.Sequential([keras.Input((20,)), *hidden, keras.layers.Dense(1)])
    model.compile("adam", "mse", run_eagerly=mode == "eager")
    x = np.random.default_rng(0).normal(size=(32 * SMALL_STEPS, 20)).astype("float32")
    return lambda: model.fit(x, x[:, 0], 32, verbose=0, shuffle=False).history["loss"]


def _interleaved(works: dict[str, Callable[[], Any]], options: Options) -> list[Timing]:
    timings = [Timing(name, "float32") for name in works]
    for _ in range(TURNS * options.repeats):
        for timing, work in zip(timings, works.values(), strict=True):
            timing.seconds.append(timed(work))
    return timings
