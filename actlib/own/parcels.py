"""Pickles the user's Keras objects whole. Keras's own pickles go through configs, which lose some of what they hold."""

import io
from collections.abc import Callable
from types import FunctionType
from typing import Any

import cloudpickle
import keras

from actlib import internals
from actlib.errors import UserError
from actlib.workers.pool import packed


def pack(thing: Any) -> bytes:
    return packed(thing, _dumps)


def _dumps(thing: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(thing)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, keras.Optimizer):
            return _reduce_optimizer(thing)
        if isinstance(thing, keras.Metric):
            return _blank, (type(thing),), vars(thing), None, None, _set_state
        if isinstance(thing, keras.Layer):
            return _reduce_layer(thing)
        for plain in (list, dict, set):  # Keras's own containers, which a metric holds, cannot be unpickled.
            if isinstance(thing, plain) and type(thing).__module__.startswith(("keras.", "tensorflow.")):
                return plain, (plain(thing),)
        return super().reducer_override(thing)


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _set_state(metric: keras.Metric, state: dict[str, Any]) -> None:
    vars(metric).update(state)


def _reduce_optimizer(optimizer: keras.Optimizer) -> tuple[Callable[..., Any], tuple]:
    """A new one with the same settings, even if this one has trained a model."""
    pattern, has_variables = internals.weight_decay_exclusions(optimizer)
    if has_variables:
        raise UserError(
            "The optimizer excludes variables of another model from weight decay. "
            "Exclude them by var_names, or compile the model inside build."
        )
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        config = optimizer.get_config() | {"inner_optimizer": optimizer.inner_optimizer}
    elif isinstance(rate := internals.rate_of(optimizer), keras.Variable):
        config = optimizer.get_config()
    else:
        with internals.with_rate(optimizer, 0.0):  # A schedule need not have a config.
            config = optimizer.get_config() | {"learning_rate": rate}
    return _optimizer, (type(optimizer), config, pattern)


def _optimizer(kind: type[keras.Optimizer], config: dict[str, Any], pattern: str | None) -> keras.Optimizer:
    optimizer = kind(**config)
    if pattern:
        optimizer.exclude_from_weight_decay(var_names=[pattern])
    return optimizer


def _reduce_layer(layer: keras.Layer) -> tuple[Callable[..., Any], tuple]:
    """With the user's classes and functions that its config names, which need not be registered with Keras."""
    layers = [layer, *internals.sublayers(layer)]
    held = [value for each in layers for value in vars(each).values()]
    named: list[Any] = [
        *(type(each) for each in layers),
        *(type(value) for value in held if hasattr(value, "get_config")),
    ]
    named += [value for value in held if isinstance(value, FunctionType)]
    own = {keras.saving.get_registered_name(each): each for each in named if not each.__module__.startswith("keras.")}
    with internals.uncompiled(layer):
        return _layer, (own, *layer.__reduce__())


def _layer(own: dict[str, Any], load: Callable[..., keras.Layer], arguments: tuple) -> keras.Layer:
    with keras.saving.custom_object_scope(own):
        return load(*arguments)
