"""Activations whose shape is learnt, from "On the Role of Activation Functions in EEG-To-Text Decoder"."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.errors import UserError

from .base import Activation, finite
from .registry import builtin
from .special import horner


def _add_theta(layer: Activation, start: Any) -> keras.Variable:
    # Never half precision, in which small updates round away.
    dtype = "float64" if layer.variable_dtype == "float64" else "float32"
    initializer = keras.initializers.Constant(np.asarray(start, dtype))
    return layer.add_weight(np.shape(start), initializer, dtype, autocast=False, name="theta")


def _horner_slope(x: tf.Tensor, coefficients: Sequence[tf.Tensor]) -> tf.Tensor:
    return horner(x, [power * coefficient for power, coefficient in enumerate(coefficients)][1:])


def _moments(x: tf.Tensor, upstream: tf.Tensor, count: int) -> tf.Tensor:
    """The sums of upstream * x**k: the gradient with respect to a polynomial's coefficients."""
    terms = [upstream]
    while len(terms) < count:
        terms.append(terms[-1] * x)
    return tf.stack([tf.reduce_sum(term) for term in terms])


@builtin("prelu")
class PReLU(Activation):
    """x for x > 0, else theta * x, with theta learnt from `slope`: one for all, or one for each channel (last axis)."""

    def __init__(self, slope: float = 0.25, per_channel: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.slope = finite("slope", slope)
        self.per_channel = per_channel
        if not per_channel:
            # Not in build, which Keras puts off until the first batch when the layer is given as `activation=`.
            self.theta = _add_theta(self, self.slope)

    @property
    def channels(self) -> int | None:
        return self.theta.shape[0] if self.per_channel and self.theta is not None else None

    def build(self, input_shape: Any) -> None:
        if self.per_channel:
            if not input_shape or input_shape[-1] is None:
                raise UserError(f"per_channel needs a last axis of known length, but the shape is {input_shape}.")
            self.theta = _add_theta(self, [self.slope] * input_shape[-1])
            self.input_spec = keras.InputSpec(axes={-1: input_shape[-1]})

    def value(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return x * self.derivative(x, theta)

    def derivative(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return tf.where(x > 0, tf.ones_like(x), theta)

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(upstream * tf.minimum(x, 0), axis=0)


@builtin("poly2")
class Poly2(Activation):
    """The sum of theta[k] * x**k up to degree 2. It starts as the identity."""

    start: tuple[float, ...] = (0, 1, 0)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.theta = _add_theta(self, self.start)

    def value(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return horner(x, tf.unstack(theta))

    def derivative(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return _horner_slope(x, tf.unstack(theta))

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        return _moments(x, upstream, theta.shape[0])


@builtin("poly3")
class Poly3(Poly2):
    """The sum of theta[k] * x**k up to degree 3. It starts as the identity."""

    start = (0, 1, 0, 0)


@builtin("neg_pos_poly")
class NegPosPoly(Activation):
    """One learnt cubic, theta[0], for x < 0 and another, theta[1], for x >= 0. It starts as ReLU."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.theta = _add_theta(self, [[0, 0, 0, 0], [0, 1, 0, 0]])

    def value(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return horner(x, self._coefficients(x, theta))

    def derivative(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return _horner_slope(x, self._coefficients(x, theta))

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        return tf.stack([_moments(x, upstream * tf.cast(side, x.dtype), theta.shape[1]) for side in (x < 0, x >= 0)])

    def _coefficients(self, x: tf.Tensor, theta: tf.Tensor) -> list[tf.Tensor]:
        # Choosing coefficients, not results, leaves no unused branch to overflow.
        return [tf.where(x < 0, pair[0], pair[1]) for pair in tf.unstack(theta, axis=1)]
