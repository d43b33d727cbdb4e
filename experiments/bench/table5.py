"""Training steps of Table V's network with batch norm and dropout, on one thread as in a worker, once compiled."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from actlib.data.feeds import Arrays

from .lines import Finding, Line
from .race import Contender, Options, Ready, fastest, race
from .workload import L2, side

LEARNING_RATE = 1e-4
PROVED = 2
TARGETS = {"float32": 1.5, "bfloat16": 2}


def table5(options: Options) -> Iterator[Finding]:
    size, precisions = options.scaled(100, PROVED), list(TARGETS) if options.has_bfloat16 else ["float32"]
    sides = [Contender("actlib", partial(_ours, size, precision), precision=precision) for precision in precisions]
    baselines = [
        Contender("stock Keras", partial(_stock, size)),
        Contender("actlib without the Fourier convolution", partial(_without_fourier, size)),
    ]
    stock, direct, *timings = race([*baselines, *sides], options, 1e-3)
    work = f"Table V: a step of {size} patches"
    for ours in (timing["step"] for timing in timings):
        yield Line(work, ours, stock["step"], TARGETS[ours.precision], most_gib=6)
    yield Line(work, timings[0]["step"], direct["step"])
    if not options.has_bfloat16:
        yield "Table V in bfloat16 is left out, since the processor lacks it."


def _patches(count: int) -> Arrays:
    random = np.random.default_rng(0)
    return Arrays(random.standard_normal((count, 128, 128, 1), "float32"), random.integers(10, size=count))


def _model() -> Any:
    from actlib.activations import maker
    from actlib.models.vgg import vgg

    return vgg(maker("relu"))


def _ours(size: int, precision: str) -> Ready:
    from actlib.training.update import compile_classifier

    (library := side("actlib")).use_one_thread()
    trainee = library.as_in_a_worker(
        lambda: compile_classifier(_model(), LEARNING_RATE, L2), _patches(size), size, precision
    )
    proof = np.asarray(trainee.probabilities(_patches(PROVED).x))
    trainee.epoch()
    return Ready({"step": trainee.epoch}, proof)


def _without_fourier(size: int) -> Ready:
    from actlib.models.layers import FourierConv2D

    del FourierConv2D.convolution_op
    return _ours(size, "float32")


def _stock(size: int) -> Ready:
    import keras

    from .networks import compiled

    (library := side("keras")).use_one_thread()
    ours, models, few = _model(), {}, _patches(PROVED)
    for variant, options in library.VARIANTS.items():
        models[variant] = keras.models.clone_model(ours, clone_function=_stock_layer)
        compiled(models[variant], LEARNING_RATE, **options).set_weights(ours.get_weights())
    proof = np.asarray(models[variant](few.x))
    variant = fastest({name: partial(model.fit, *few.parts, verbose=0) for name, model in models.items()}, 10_000)
    step = partial(models[variant].fit, *_patches(size).parts, size, verbose=0)
    step()
    return Ready({"step": step}, proof, variant)


def _stock_layer(layer: Any) -> Any:
    import keras

    kind: Any = next(kind for kind in type(layer).__mro__ if kind.__module__.startswith("keras."))
    config = layer.get_config()
    if "kernel_regularizer" in config:
        config |= dict.fromkeys(["kernel_regularizer", "bias_regularizer"], keras.regularizers.L2(L2 / 2))
    return keras.layers.ReLU() if kind is keras.Layer else kind.from_config(config)
