"""What every activation layer shares."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from actlib.errors import UserError

from .fusion import Fused


class Activation(keras.layers.Layer):
    """An element-wise function with a hand-derived gradient.

    A subclass defines `value(x)` and `derivative(x)`, and keeps each argument of its `__init__` under the same name.
    One that learns also sets `theta`, takes it as a second argument, and defines `theta_gradient(x, theta, upstream)`.
    All three see float32 or float64, whatever the layer's dtype.
    """

    value: Callable[..., tf.Tensor]
    derivative: Callable[..., tf.Tensor]
    theta_gradient: Callable[..., tf.Tensor]
    branches = True
    """Off for a formula that passes NaN on by itself, which spares it a check."""
    compiles = (True, True)
    """The value and the derivative. Off only where TensorFlow has a kernel that is faster than XLA's."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.theta: keras.Variable | None = None

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that define the function."""
        arguments = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in arguments if name != "kwargs"}

    @property
    def identity(self) -> tuple:
        """Equal for layers with the same formula, which therefore share compiled code."""
        return type(self), tuple(self.options.values())

    @property
    def channels(self) -> int | None:
        """The length of the last axis, where the function differs along it."""
        return None

    def build(self, input_shape: Any) -> None:
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        if isinstance(x, tf.RaggedTensor):
            return tf.ragged.map_flat_values(self.call, x)
        x = tf.convert_to_tensor(x)
        if not x.dtype.is_floating:
            x = tf.cast(x, self.compute_dtype)
        if self.theta is None:
            return Fused.of(self, x.dtype)(x)
        theta = tf.convert_to_tensor(self.theta)
        return Fused.of(self, x.dtype)(x, theta if self.theta.trainable else tf.stop_gradient(theta))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self.options}


def finite(name: str, number: float, above: float = -math.inf) -> float:
    """An option's value, refused unless it is a finite number above the bound."""
    if isinstance(number, str) or not above < number < math.inf:
        bound = f" above {above:g}" if above > -math.inf else ""
        raise UserError(f"{name} must be a finite number{bound}, not {number!r}.")
    return float(number)
