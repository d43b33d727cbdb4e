"""What every activation layer shares."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Real
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib import internals
from actlib.errors import UserError

from .fusion import activate

KERAS_OPTIONS = ("name", "dtype", "trainable")


def _autodiff_derivative(layer: Activation, x: tf.Tensor, *theta: tf.Tensor) -> tf.Tensor:
    return _autodiff(lambda x: layer.value(x, *theta), x, tf.ones_like(x))


def _keras_function_or_value(layer: Activation, x: tf.Tensor, *theta: tf.Tensor) -> tf.Tensor:
    return keras.activations.get(layer.keras_name)(x) if layer.keras_name else layer.value(x, *theta)


class Activation(keras.layers.Layer):
    """An element-wise function with a hand-derived gradient.

    A subclass defines `value(x)`, and keeps each argument of its `__init__` under the same name. One that learns
    calls `learn` in `__init__`, and takes `theta` as a second argument. TensorFlow derives `derivative` and
    `theta_gradient` unless the subclass states them. All three see float32 or float64, whatever the layer's dtype.
    """

    value: Callable[..., tf.Tensor]
    derivative: Callable[..., tf.Tensor] = _autodiff_derivative
    stock: Callable[..., tf.Tensor] = _keras_function_or_value
    """The value as an exported model computes it: by Keras's own operations, where it has the function."""
    keras_name: Any = None
    """The name in `keras.activations` of the very same function, if there is one."""
    branches = True
    """Off for a formula that passes NaN on by itself, which spares it a check."""
    compiles = (True, True)
    """The value and the derivative. Off only where TensorFlow has a faster kernel than XLA, for `stock` to use."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # What a parent says of its own formula would be silently wrong for a changed one.
        outdated = ["keras_name", "stock"]
        if "value" in vars(cls):
            outdated += ["derivative", "theta_gradient", "branches"]
        for name in outdated:
            if name not in vars(cls):
                setattr(cls, name, vars(Activation)[name])

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.theta: keras.Variable | None = None
        self._start_of_each_channel: np.ndarray | None = None
        self.channel_axis = -1

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        """The gradient of sum(upstream * value) for theta. Here x is a vector, or has one column for each channel."""
        return _autodiff(lambda theta: self.value(x, theta), theta, upstream)

    def learn(self, start: Any, per_channel: bool = False, axis: int = -1) -> None:
        """Learn `theta`, from a number or an array. `per_channel` adds a last axis as long as the input's `axis`."""
        if switch("per_channel", per_channel):
            if not isinstance(axis, int):
                raise UserError(f"axis must be a whole number, not {axis!r}.")
            self._start_of_each_channel, self.channel_axis = np.asarray(start), axis
        else:
            # Not in build, which Keras puts off until the first batch when the layer is given as `activation=`.
            self._add_theta(start)

    def _add_theta(self, start: Any) -> None:
        # Never half precision, in which small updates round away.
        dtype = "float64" if self.variable_dtype == "float64" else "float32"
        initializer = keras.initializers.Constant(np.asarray(start, dtype))
        self.theta = self.add_weight(np.shape(start), initializer, dtype, autocast=False, name="theta")

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that define the function."""
        names = option_names(type(self))
        if missing := [name for name in names if not hasattr(self, name)]:
            raise UserError(f"{type(self).__name__}.__init__ must keep its argument: self.{missing[0]} = {missing[0]}")
        return {name: getattr(self, name) for name in names}

    @property
    def identity(self) -> tuple:
        """Equal for layers with the same formula, which therefore share compiled code."""
        # A parent's options count too, since they can be given through **kwargs.
        inherited = [
            name for parent in type(self).__mro__ if issubclass(parent, Activation) for name in option_names(parent)
        ]
        return type(self), hashable([getattr(self, name, None) for name in inherited])

    @property
    def channels(self) -> int | None:
        """The number of channels, if each has parameters of its own. `value` wants them on the last axis."""
        return None if self._start_of_each_channel is None or self.theta is None else self.theta.shape[-1]

    def build(self, input_shape: Any) -> None:
        if self._start_of_each_channel is not None:
            axis, rank = self.channel_axis, len(input_shape or ())
            if not -rank <= axis < rank or input_shape[axis] is None:
                raise UserError(
                    f"per_channel needs axis {axis} to have a known length, but the shape is {input_shape}."
                )
            self._add_theta(np.repeat(self._start_of_each_channel[..., None], input_shape[axis], -1))
            self.input_spec = keras.InputSpec(axes={axis: input_shape[axis]})
        if type(self).build is Activation.build:  # A subclass's build may yet call `learn`.
            _check_value_arguments(self)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        if isinstance(x, tf.RaggedTensor):
            return tf.ragged.map_flat_values(self.call, x)
        if any(weight is not self.theta for weight in self.weights):
            raise stray_variable(type(self).__name__)
        x = tf.convert_to_tensor(x)
        if not x.dtype.is_floating:
            x = tf.cast(x, self.compute_dtype)
        if self.theta is None:
            return activate(self, x, [])
        theta = tf.convert_to_tensor(self.theta)
        thetas = [theta if self.theta.trainable else tf.stop_gradient(theta)]
        if self.channel_axis == -1:
            return activate(self, x, thetas)
        y = activate(self, keras.ops.swapaxes(x, self.channel_axis, -1), thetas)
        return keras.ops.swapaxes(y, self.channel_axis, -1)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        internals.mark_if_shared(self)
        return {**super().get_config(), **self.options}


def option_names(layer: Any) -> tuple[str, ...]:
    """A class's own arguments, with those that it hands on to its parents as `**kwargs` left out."""
    return _argument_names(layer.__init__)


@cache
def _argument_names(init: Callable[..., None]) -> tuple[str, ...]:
    arguments = inspect.signature(init).parameters.values()
    named = [each.name for each in arguments if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    return tuple(name for name in named[1:] if name not in KERAS_OPTIONS)


def _check_value_arguments(layer: Activation) -> None:
    arguments = ["x"] if layer.theta is None else ["x", "theta"]
    try:
        inspect.signature(layer.value).bind(*arguments)
    except TypeError:
        raise UserError(
            f"{type(layer).__name__} must define value(self, {', '.join(arguments)}). "
            "It takes theta if, and only if, __init__ calls self.learn."
        ) from None


def stray_variable(name: str) -> UserError:
    return UserError(
        f"{name} holds a variable that actlib would not train. Declare it, as in "
        'register("snake", lambda x, a: x + tf.sin(a * x) ** 2 / a, parameters={"a": 1.0}). In a subclass of '
        "actlib.Activation, call self.learn(1.0) in __init__ and define value(self, x, theta)."
    )


def hashable(option: Any) -> tuple:
    if isinstance(option, Mapping):
        return tuple((key, hashable(item)) for key, item in option.items())
    if isinstance(option, list | tuple):
        return tuple(map(hashable, option))
    if isinstance(option, np.ndarray) or tf.is_tensor(option):
        return hashable(np.asarray(option).tolist())
    return type(option), option  # 1, 1.0 and True are equal, but need not trace alike.


def finite(name: str, number: Any, above: float = -math.inf) -> float:
    """An option's value, refused unless it is a finite number above the bound."""
    is_number = isinstance(number, Real) or (hasattr(number, "dtype") and number.shape == ())
    if not is_number or not above < float(number) < math.inf:
        bound = f" above {above:g}" if above > -math.inf else ""
        raise UserError(f"{name} must be a finite number{bound}, not {number!r}.")
    return float(number)


def switch(name: str, setting: Any) -> bool:
    """An option's value, refused unless it is true or false. The text "False" would count as true."""
    if setting not in (True, False):
        raise UserError(f"{name} must be True or False, not {setting!r}.")
    return bool(setting)


def _autodiff(function: Callable[[tf.Tensor], tf.Tensor], at: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    at = tf.identity(at)
    if tf.executing_eagerly():
        with tf.GradientTape() as tape:
            tape.watch(at)
            y = function(at)
        gradient = tape.gradient(y, at, upstream, unconnected_gradients="zero")
    else:  # A graph may be traced while all tapes are paused, and then a new one would see nothing.
        (gradient,) = tf.gradients(function(at), at, upstream, unconnected_gradients="zero")
    return tf.convert_to_tensor(gradient)
