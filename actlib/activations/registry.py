"""Activations by name."""

import inspect
from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

import keras

from actlib.errors import UserError, unknown

from .base import Activation

Layer = TypeVar("Layer", bound=type[Activation])

MAKERS: dict[str, Callable[..., Activation]] = {}


def builtin(name: str) -> Callable[[Layer], Layer]:
    """Give a layer class its name, and make it known to Keras's loader."""

    def add(layer: Layer) -> Layer:
        MAKERS[name] = keras.saving.register_keras_serializable("actlib")(layer)
        return layer

    return add


def names() -> list[str]:
    """Every activation that `get` knows, the user's own included."""
    return list(MAKERS)


def known(activation: str) -> Callable[..., Activation]:
    if activation not in MAKERS:
        raise unknown("activation", activation, MAKERS)
    return MAKERS[activation]


def get(activation: str, /, **options: Any) -> Activation:
    """A new layer of the named activation. `options` are its own (`alpha`) or any Keras layer's (`name`, `dtype`)."""
    make = known(activation)
    allowed = {*inspect.signature(make).parameters, "name", "dtype", "trainable"} - {"kwargs"}
    if wrong := sorted(options.keys() - allowed):
        raise UserError(f"{activation} has no option {wrong[0]!r}. Choose from: {', '.join(sorted(allowed))}.")
    return make(**options)


def maker(activation: str, **options: Any) -> Callable[..., Activation]:
    """A function that makes a new layer at each call. The names are the same for every activation, so that
    TensorBoard draws all rows' first activation in one chart."""
    numbers = count(1)
    return lambda **own: get(activation, **{"name": f"activation{next(numbers)}", **options, **own})
