"""The optimiser's half of a training step."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from actlib import hardware


def fastest_adam(learning_rate: float) -> keras.Optimizer:
    """One pass has one thread, and is a little over twice as fast as XLA's three. So XLA gets GPUs and more cores."""
    threads = tf.config.threading.get_intra_op_parallelism_threads() or hardware.cores()
    if threads > 2 or tf.config.get_visible_devices("GPU"):
        return keras.optimizers.Adam(learning_rate)
    from .adam import OnePassAdam

    return OnePassAdam(learning_rate)


def compiled_update(optimizer: keras.Optimizer, variables: Sequence[Any], l2: float = 0) -> Callable[[list], None]:
    """A function that applies gradients, with that of (l2 / 2) * |variables|**2 added on the way.

    An update is bound by memory traffic. As a loss term, L2 takes four more passes over every weight; here XLA folds
    it into the optimiser's own. The forward and backward passes stay outside XLA, which is slower than TensorFlow's
    kernels at convolutions and bfloat16 on a CPU.
    """
    # Not asked of its class, which would load numba for every run.
    if hasattr(optimizer, "in_place_update") and not any(variable.constraint for variable in variables):
        return optimizer.in_place_update(variables, l2)
    optimizer.build(variables)

    @tf.function(jit_compile=True, autograph=False)
    def apply(gradients: list[tf.Tensor | None]) -> None:
        pairs = [(g, variable) for g, variable in zip(gradients, variables, strict=True) if g is not None]
        optimizer.apply_gradients([(g + l2 * variable if l2 else g, variable) for g, variable in pairs])

    # An embedding's gradient is sparse, and its varying length would make XLA compile again and again.
    return lambda gradients: apply([g if g is None else tf.convert_to_tensor(g) for g in gradients])
