"""A workload as a Keras user who wants speed would write it."""

from functools import partial

import keras
import numpy as np

from actlib import devices
from actlib.data.feeds import Arrays

from .networks import build, compiled
from .stock import stock
from .workload import INIT_SCALE, L2, SCORED_AT_ONCE, Network, Trainee, Workload, in_our_order, same_weights

VARIANTS = {
    f"jit_compile={jit_compile}": {"jit_compile": jit_compile, "steps_per_execution": 1000}
    for jit_compile in (False, True)
}


def use_one_thread() -> None:
    devices.take_share(1, 0)


def trainee(network: Network, train: Arrays, batch_size: int, variant: str) -> Trainee:
    model = _model(network, variant)
    model.set_weights(same_weights([weight.shape for weight in model.weights]))
    return Trainee(partial(model.fit, *in_our_order(train).parts, batch_size, verbose=0, shuffle=False), model)


def run(workload: Workload, network: Network, seed: int, variant: str) -> float:
    keras.utils.set_random_seed(seed)
    model, (train, eva, test) = _model(network, variant), workload.splits()
    best = keras.callbacks.EarlyStopping("val_accuracy", patience=workload.epochs, restore_best_weights=True)
    held_out = {"validation_data": eva.parts, "validation_batch_size": SCORED_AT_ONCE}
    model.fit(*train.parts, workload.batch_size, workload.epochs, verbose=0, callbacks=[best], **held_out)
    np.savez(f"{network.activation}-{network.widths}-{seed}", *model.get_weights())
    return model.evaluate(*test.parts, SCORED_AT_ONCE, verbose=0)[1]


def _model(network: Network, variant: str) -> keras.Model:
    model = _papers_mlp(network) if network.kind == "digits" else build(network, lambda: stock(network.activation)[0])
    return compiled(model, **VARIANTS[variant])


def _papers_mlp(network: Network) -> keras.Model:
    def dense(width: int, function: object) -> keras.Layer:
        kernel, bias = (keras.initializers.RandomUniform(-INIT_SCALE, INIT_SCALE) for _ in range(2))
        return keras.layers.Dense(width, function, True, kernel, bias, *[keras.regularizers.L2(L2 / 2)] * 2)

    pixels = [keras.Input((28, 28)), keras.layers.Flatten(), keras.layers.Rescaling(1 / 255)]
    hidden = [dense(width, stock(network.activation)[0]) for width in network.widths]
    return keras.Sequential([*pixels, *hidden, dense(10, "softmax")])
