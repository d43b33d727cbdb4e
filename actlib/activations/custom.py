"""A user's own activation, made from plain functions."""

import re
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.errors import UserError

from .base import Activation
from .checking import check_gradients
from .registry import REGISTRY, Entry, known

Function = Callable[[tf.Tensor], tf.Tensor]


@dataclass(frozen=True)
class Formula:
    name: str
    value: Function
    derivative: Function | None

    def __call__(self, **kwargs: Any) -> "Custom":
        return Custom(self, **kwargs)


@keras.saving.register_keras_serializable("actlib")
class Custom(Activation):
    """The layer behind `register`. A saved model holds the function's name, never its code."""

    def __init__(self, function: str | Formula, **kwargs: Any) -> None:
        formula = known(function) if isinstance(function, str) and function in REGISTRY else function
        if not isinstance(formula, Formula):
            raise UserError(
                f"This model uses the activation {function!r}. Register it first, with "
                f"actlib.register({function!r}, ...) or --activations FILE.py:{function}."
            )
        super().__init__(**kwargs)
        self.function = formula.name
        self._value, self._derivative = formula.value, formula.derivative

    @property
    def identity(self) -> tuple:
        return self._value, self._derivative

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return self._value(x)

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        if self._derivative:
            return self._derivative(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = self._value(x)
        return tape.gradient(y, x, unconnected_gradients="zero")


def register(name: str, value: Function, derivative: Function | None = None) -> None:
    """Make an element-wise function of a tensor usable wherever an activation's name is.

    A `derivative` is checked against `value`; without one, TensorFlow derives it. Both are compiled like the built-in
    ones. A name that is taken, even by a built-in, gets the new meaning for layers made from now on.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise UserError(f"{name!r} cannot name an activation: use letters, digits and _, starting with a letter.")
    _check_elementwise(name, value)
    if derivative:
        _check_elementwise(f"The derivative of {name}", derivative)
    formula = Formula(name, value, derivative)
    if derivative:
        check_gradients(formula(name=name))
    REGISTRY[name] = Entry(formula)


def register_file(path: Path, name: str) -> None:
    """Run a Python file and register its function `name`, with `name_derivative` if it has one."""
    before = REGISTRY.get(name)
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        raise UserError(f"{path} could not be run: {type(error).__name__}: {error}") from error
    if REGISTRY.get(name) is not before:
        return  # The file called `register` itself.
    if not callable(defined.get(name)):
        raise UserError(f"{path} has no function {name!r}. Define it as: def {name}(x): ...")
    register(name, defined[name], defined.get(f"{name}_derivative"))


def _check_elementwise(name: str, function: Function) -> None:
    x = tf.constant(np.linspace(-2.1, 3.3, 8))
    try:
        traced = tf.function(function, [tf.TensorSpec([None], tf.float64)], autograph=False)
        together, apart = traced(x), tf.concat([traced(x[:3]), traced(x[3:])], 0)
    except Exception as error:
        raise UserError(
            f"{name} must be made of tf or keras.ops operations and work in any float dtype, but on a float64 tensor "
            f"it raised {type(error).__name__}: {str(error).strip().splitlines()[0]}"
        ) from error
    if traced.get_concrete_function().variables:
        raise UserError(f"{name} holds a variable of its own, which no model would train or save.")
    # The kernels see tensors flattened, so anything that mixes elements would be silently wrong.
    if together.shape != x.shape or not np.allclose(together, apart, equal_nan=True):
        raise UserError(f"{name} must treat each element on its own, but its result depends on the other elements.")
