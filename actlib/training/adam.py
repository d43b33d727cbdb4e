"""Adam with L2 in one pass over memory, for a run that has a core or two.

On a CPU, XLA gives the weights and each of the two moments a loop of its own, which reads nine arrays where four would
do. In the papers' MLP that is a third of the step.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import keras
import numba
import numpy as np
import tensorflow as tf


class OnePassAdam(keras.optimizers.Adam):
    """Keras's Adam with its default options, and the same state and numbers."""

    def __init__(self, learning_rate: float) -> None:
        super().__init__(learning_rate)

    def in_place_update(self, variables: Sequence[Any], l2: float) -> Callable[[list], None]:
        """The twin of `compiled_update`, for variables without constraints."""
        self.build(variables)
        states = list(zip(variables, self._momentums, self._velocities, strict=True))
        for variable in chain.from_iterable(states):
            variable.assign(np.array(variable.numpy()))  # TensorFlow lets equal constants share their memory.

        def apply(count: tf.Tensor, learning_rate: tf.Tensor, *tensors: tf.Tensor) -> None:
            rate = float(learning_rate) * math.sqrt(1 - self.beta_2 ** int(count)) / (1 - self.beta_1 ** int(count))
            factors = np.array([l2, 1 - self.beta_1, 1 - self.beta_2, rate, self.epsilon], np.float32)
            # Views of the variables' own memory. The public ways to it give a copy, or refuse to be written to.
            arrays = [tensor._numpy() for tensor in tensors]
            for start in range(0, len(arrays), 4):
                weights, momentum, velocity, gradient = arrays[start : start + 4]
                widen = _from_bfloat16_bits if gradient.dtype == np.uint16 else _unchanged
                _step(weights, momentum, velocity, gradient, widen, factors)

        def update(gradients: list) -> None:
            fours = [(*state, _narrowest(g)) for state, g in zip(states, gradients, strict=True) if g is not None]
            flat = [tf.reshape(each, [-1]) for each in chain.from_iterable(fours)]
            # One call for all, so that no weight changes while the backward pass still reads it.
            tf.py_function(apply, [self.iterations.value.assign_add(1), self.learning_rate, *flat], [])

        return update


@numba.njit(error_model="numpy")
def _step(
    weights: np.ndarray,
    momentum: np.ndarray,
    velocity: np.ndarray,
    gradients: np.ndarray,
    widen: Callable[[Any], np.float32],
    factors: np.ndarray,
) -> None:
    l2, momentum_gain, velocity_gain, rate, epsilon = factors
    for i in range(len(weights)):
        gradient = widen(gradients[i]) + l2 * weights[i]
        m = momentum[i] + (gradient - momentum[i]) * momentum_gain
        v = velocity[i] + (gradient * gradient - velocity[i]) * velocity_gain
        momentum[i], velocity[i] = m, v
        weights[i] -= rate * m / (np.sqrt(v) + epsilon)


@numba.njit
def _unchanged(number: np.float32) -> np.float32:
    return number


@numba.njit
def _from_bfloat16_bits(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


def _narrowest(gradient: tf.Tensor) -> tf.Tensor:
    """A gradient that was worked out in bfloat16 as its bits, since widening it is a pass over memory too."""
    gradient = tf.convert_to_tensor(gradient)  # An embedding's is sparse.
    if gradient.op.type == "Cast" and gradient.op.inputs[0].dtype == tf.bfloat16:
        return tf.bitcast(gradient.op.inputs[0], tf.uint16)
    return gradient
