"""`actlib.compare` on a small model, against a loop over `Model.fit`. Both run in a process that has Keras loaded."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .race import Contender, Line, Options, Turns, race

ACTIVATIONS, SEEDS, EPOCHS, BATCH = ["relu", "gelu"], range(3), 10, 32


def compare(options: Options) -> Iterator[Line]:
    sides = [Contender(name, "float32", partial(_set_up, name, options)) for name in ("actlib", "stock Keras")]
    ours, stock = race(sides, options.repeats, 1e-5)
    yield Line("actlib.compare: 6 runs of a 20-64-64-1 model", ours["runs"], stock["runs"], None)


def _build(activation: Callable[[], Any]) -> Any:
    import keras

    return keras.Sequential(
        [keras.Input((20,)), *(keras.layers.Dense(64, activation()) for _ in range(2)), keras.layers.Dense(1)]
    )


def _set_up(side: str, options: Options) -> tuple[Any, Turns]:
    import keras

    from actlib.activations import maker
    from actlib.own.comparison import compare

    from .stock import stock

    x = np.random.default_rng(0).normal(size=(options.scaled(20_000, 100), 20)).astype("float32")
    y, train, eva = np.sin(x).sum(1), int(0.7 * len(x)), int(0.85 * len(x))

    def model(name: str, seed: int) -> Any:
        keras.utils.set_random_seed(seed)
        return _build(maker(name) if side == "actlib" else lambda: stock(name)[0])

    def loop() -> None:
        for each in (model(name, seed) for name in ACTIVATIONS for seed in SEEDS):
            each.compile("adam", "mse", metrics=["root_mean_squared_error"])
            best = keras.callbacks.EarlyStopping(patience=EPOCHS, restore_best_weights=True)
            held_out = {"validation_data": (x[train:eva], y[train:eva]), "validation_batch_size": 4 * BATCH}
            each.fit(x[:train], y[:train], BATCH, EPOCHS, verbose=0, callbacks=[best], **held_out)
            each.evaluate(x[eva:], y[eva:], 4 * BATCH, verbose=0)

    def ours() -> None:
        compare(
            _build,
            (x, y),
            activations=ACTIVATIONS,
            seeds=SEEDS,
            epochs=EPOCHS,
            out=tempfile.mkdtemp(dir=options.scratch),
        )

    return [np.asarray(model(name, 0)(x[:8])) for name in ACTIVATIONS], {"runs": ours if side == "actlib" else loop}
