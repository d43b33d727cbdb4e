"""Each activation in the user's own process: both ways on a large tensor, and inside a tiny model's `fit`.

On a CPU `fit` makes a graph and does not use XLA, so neither side gets that, nor the workers' environment.
"""

from collections.abc import Callable, Iterator
from functools import partial
from timeit import timeit
from typing import Any

import numpy as np

from .lines import Finding, Line
from .race import Contender, Options, Ready, Work, race

FOURFOLD = ("gelu", "isrlu")
TURNS = 3  # In each repeat.
CALLS = 5  # In each turn. A single one takes milliseconds, and its time varies by a factor of two.
# The activation, whether the model runs eagerly, and its steps.
TINY_MODELS = [("relu", False, 300), ("elu", False, 300), ("gelu", False, 300), ("relu", True, 10), ("gelu", True, 10)]


def activations(options: Options) -> Iterator[Finding]:
    sides = [
        Contender(name, partial(_set_up, name == "actlib", options), options.plain_environment)
        for name in ("actlib", "stock Keras")
    ]
    ours, stock = race(sides, options, 1e-3, TURNS)
    for work in ours:
        calls, least = CALLS if "both ways" in work else 1, 4 if work.partition(",")[0] in FOURFOLD else 0.95
        yield Line(work, ours[work].per(calls), stock[work].per(calls), least)


def _set_up(is_ours: bool, options: Options) -> Ready:
    import tensorflow as tf

    from actlib.activations import get, names

    from .stock import stock

    def make(name: str) -> tuple[Callable, list]:
        return ((layer := get(name)), layer.weights) if is_ours else stock(name)

    shape, works, proof = [options.scaled(24), 96, 100, 40], dict[str, Work](), []
    x, upstream = (tf.random.stateless_normal(shape, [0, seed]) for seed in (0, 1))
    for name in names():
        step = partial(tf.function(partial(_both_ways, *make(name)), autograph=False), x, upstream)
        works[f"{name}, both ways on {' x '.join(map(str, shape))}"] = partial(timeit, step, number=CALLS)
        proof += [np.ravel(part)[:1000] / (1 + np.abs(part).max()) for part in step()]
    for name, is_eager, usual in TINY_MODELS:
        fit = _tiny_fit([make(name)[0] for _ in range(2)], is_eager, steps := options.scaled(usual))
        works[f"{name} in a tiny model, {steps} {'eager steps' if is_eager else 'steps'} of fit"] = fit
        proof.append(np.ravel(fit()))
    return Ready(works, np.concatenate(proof))


def _both_ways(function: Callable, weights: list, x: Any, upstream: Any) -> list:
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return [y, *tape.gradient(y, [x, *weights], upstream)]


def _tiny_fit(functions: list, is_eager: bool, steps: int) -> Callable[[], list[float]]:
    import keras

    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(64, function) for function in functions]
    model = keras.Sequential([keras.Input((20,)), *hidden, keras.layers.Dense(1)])
    model.compile("adam", "mse", run_eagerly=is_eager)
    x = np.random.default_rng(0).normal(size=(32 * steps, 20)).astype("float32")
    return lambda: model.fit(x, x[:, 0], 32, verbose=0, shuffle=False).history["loss"]
