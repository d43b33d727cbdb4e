"""The layer that runs a user's plain functions."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.errors import UserError

from .base import KERAS_OPTIONS, Activation, hashable
from .registry import REGISTRY, known

type Function = Callable[..., tf.Tensor]
CHANNEL_OPTIONS = ("per_channel", "axis")


@dataclass(frozen=True, eq=False)
class Formula:
    """What `register` was given."""

    name: str
    value: Function
    derivative: Function | None
    parameters: Mapping[str, Any]
    """The starting value of each learnt argument."""
    parameter_derivatives: Mapping[str, Function]
    per_channel: bool

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The function's options and their defaults. A parameter's starting value is one of them."""
        reserved = (*KERAS_OPTIONS, *CHANNEL_OPTIONS)
        options = {name: each.default for name, each in arguments_of(self.value).items() if name not in reserved}
        return {name: default for name, default in options.items() if _is_plain(default)} | dict(self.parameters)

    @property
    def options(self) -> list[str]:
        return [*self.defaults, *(CHANNEL_OPTIONS if self.parameters else ())]

    def __call__(self, **options: Any) -> Custom:
        arguments = {name: options.pop(name) for name in self.defaults if name in options}
        return Custom(self, arguments, **{"per_channel": self.per_channel, **options})


@keras.saving.register_keras_serializable("actlib")
class Custom(Activation):
    """The layer behind `register`. A saved model holds the function's name and options, never its code.

    `theta` holds the learnt parameters one after another, and `parameters` gives them by name.
    """

    def __init__(
        self,
        function: str | Formula,
        arguments: Mapping[str, Any] | None = None,
        per_channel: bool = False,
        axis: int = -1,
        **kwargs: Any,
    ) -> None:
        formula = _registered(function) if isinstance(function, str) else function
        super().__init__(**kwargs)
        self._formula = formula
        self.function, self.per_channel, self.axis = formula.name, per_channel, axis
        arguments = formula.defaults | dict(arguments or {})
        if wrong := sorted(arguments.keys() - formula.defaults.keys()):
            raise UserError(f"This model's {formula.name} has {wrong[0]!r}, which the registered function lacks.")
        self.arguments = arguments
        starts = [starting_value(name, arguments[name]) for name in formula.parameters]
        self._shapes = tuple(start.shape for start in starts)
        if starts:
            self.learn(np.concatenate([start.ravel() for start in starts]), per_channel, axis)

    @property
    def identity(self) -> tuple:
        return self._formula, hashable(self.arguments)

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """The learnt values, by name."""
        return {} if self.theta is None else {k: v.numpy() for k, v in self._by_name(self.theta.value).items()}

    def value(self, x: tf.Tensor, *theta: tf.Tensor) -> tf.Tensor:
        return self._apply(self._formula.value, x, *theta)

    def derivative(self, x: tf.Tensor, *theta: tf.Tensor) -> tf.Tensor:
        if self._formula.derivative is None:
            return super().derivative(x, *theta)
        return self._apply(self._formula.derivative, x, *theta)

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        stated, parameters = self._formula.parameter_derivatives, self._formula.parameters
        gradients = {} if len(stated) == len(parameters) else self._by_name(super().theta_gradient(x, theta, upstream))
        for name, derivative in stated.items():
            gradients[name] = tf.reduce_sum(upstream * self._apply(derivative, x, theta), axis=0)
        return tf.concat([tf.reshape(gradients[name], [-1, *theta.shape[1:]]) for name in parameters], 0)

    def _apply(self, function: Function, x: tf.Tensor, theta: tf.Tensor | None = None) -> tf.Tensor:
        given = dict(self.arguments) | ({} if theta is None else self._by_name(theta))
        taken = arguments_of(function)
        if not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
            given = {name: value for name, value in given.items() if name in taken}
        return tf.cast(function(x, **given), x.dtype)

    def _by_name(self, theta: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = tf.split(theta, [math.prod(shape) for shape in self._shapes])
        shaped = [tf.reshape(part, [*shape, *theta.shape[1:]]) for part, shape in zip(parts, self._shapes, strict=True)]
        return dict(zip(self._formula.parameters, shaped, strict=True))


def arguments_of(function: Function) -> dict[str, inspect.Parameter]:
    """A function's arguments after x that can be given by name."""
    try:
        arguments = list(inspect.signature(function).parameters.values())[1:]
    except ValueError:  # Some compiled functions do not tell.
        return {}
    return {each.name: each for each in arguments if each.kind not in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL)}


def starting_value(name: str, start: Any) -> np.ndarray:
    try:
        array = np.asarray(start, float)
    except TypeError, ValueError:
        array = np.array(np.nan)
    if not array.size or not np.isfinite(array).all():
        raise UserError(f"The parameter {name} must start as a finite number or a list of them, not {start!r}.")
    return array


def _registered(name: str) -> Formula:
    factory = known(name).factory if name in REGISTRY else None
    if not isinstance(formula := getattr(factory, "source", None), Formula):
        raise UserError(
            f"This model uses the activation {name!r}. Register it first, with "
            f"actlib.register({name!r}, ...) or --activations FILE.py:{name}."
        )
    return formula


def _is_plain(default: Any) -> bool:
    """Whether a row's name and a saved model can hold it."""
    if isinstance(default, list | tuple):
        return all(map(_is_plain, default))
    return isinstance(default, int | float | str | np.number | None)
