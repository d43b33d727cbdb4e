"""Training steps of Table V's network with batch norm and dropout, one run on all cores, once compiled."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from actlib.data.feeds import Arrays
from actlib.settings import Training
from actlib.workers.pool import WORKER_ENVIRONMENT

from .race import Contender, Line, Options, Turns, race

STEPS = 3


def cnn(options: Options) -> Iterator[Line]:
    batch = options.scaled(100)
    ours = [
        Contender("actlib", p, partial(_set_up, batch, p, True), WORKER_ENVIRONMENT) for p in ("float32", "bfloat16")
    ]
    stock, *timings = race(
        [Contender("stock Keras", "float32", partial(_set_up, batch, "float32", False)), *ours], options.repeats, 1e-3
    )
    for timing, least in zip(timings, (1.1, 2), strict=True):
        yield Line(f"Table V, {STEPS * batch} patches in batches of {batch}", timing["steps"], stock["steps"], least, 6)


def _set_up(batch: int, precision: str, tuned: bool) -> tuple[Any, Turns]:
    import keras

    from actlib.activations import maker
    from actlib.models.vgg import vgg
    from actlib.training.precision import use_precision
    from actlib.training.supervised import Objective, Supervised

    use_precision(precision)
    random = np.random.default_rng(0)
    patches = Arrays(
        random.normal(size=(STEPS * batch, 128, 128, 1)).astype("float32"), random.integers(10, size=STEPS * batch)
    )
    model = vgg(maker("relu"))
    if not tuned:
        weights, model = model.get_weights(), keras.models.clone_model(model, clone_function=_stock_layer)
        model.set_weights(weights)
    proof = np.asarray(model(patches.x[:4]))
    if tuned:
        learner = Supervised(
            model,
            Objective.of_classifier(1e-4, 1e-4),
            {"train": patches, "eva": patches},
            Training(batch_size=batch),
            0,
        )
        learner.begin(0)
        next(learner.train(0))
        return proof, {"steps": lambda: list(learner.train(0))}
    model.compile(keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(patches.x[:batch], patches.y[:batch], batch, verbose=0)
    return proof, {"steps": partial(model.fit, patches.x, patches.y, batch, verbose=0)}


def _stock_layer(layer: Any) -> Any:
    import keras

    kind: Any = next(kind for kind in type(layer).__mro__ if kind.__module__.startswith("keras."))
    config = layer.get_config()
    if "kernel_regularizer" in config:
        config.update(kernel_regularizer=keras.regularizers.L2(5e-5), bias_regularizer=keras.regularizers.L2(5e-5))
    return keras.layers.ReLU() if kind is keras.Layer else kind.from_config(config)
