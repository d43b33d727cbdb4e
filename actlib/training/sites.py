"""Finds the places in a model that may hold an activation. Only a trace can tell which of them do."""

import inspect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import keras
from keras import layers

from actlib import internals
from actlib.activations import Activation

from .slots import Slot, is_stock

ELEMENTWISE_LAYERS = (Activation, layers.ReLU, layers.LeakyReLU, layers.ELU, layers.PReLU)
ACTIVATION_LAYERS = (*ELEMENTWISE_LAYERS, layers.Activation, layers.Softmax)


@dataclass(frozen=True, eq=False)
class Part:
    """A layer of a model, at any depth, or an operation in a Functional graph."""

    name: str
    """The names from the model down, joined by "/". The model's own is empty."""
    operation: Any
    path: tuple[Slot, ...]


@dataclass(frozen=True, eq=False)
class Site:
    """A part that may be an activation or, if there is a `slot`, a function that the part holds."""

    name: str
    part: Part
    slot: Slot
    declared: bool
    """Whether the model's author called it an activation, by its class or by giving it as `activation`."""
    function: Any

    @property
    def label(self) -> str:
        return getattr(self.function, "__name__", None) or type(self.function).__name__


def parts(model: keras.Layer) -> list[Part]:
    """The model and everything in it, each once. A recurrent layer counts as one part."""
    found: dict[int, Part] = {}
    uses: Counter[str] = Counter()

    def visit(operation: Any, name: str, path: tuple[Slot, ...]) -> None:
        if id(operation) in found:
            return
        uses[name] += 1
        name += f"_{uses[name]}" if uses[name] > 1 else ""
        found[id(operation)] = Part(name, operation, path)
        if not is_recurrent(operation) and not isinstance(operation, ACTIVATION_LAYERS):
            for slot, child in children(operation):
                visit(child, below(name, child.name), (*path, slot))

    visit(model, "", ())
    return list(found.values())


def sites(model: keras.Layer) -> Iterator[Site]:
    return sites_among(parts(model))


def sites_among(found: list[Part]) -> Iterator[Site]:
    for part in found:
        operation = part.operation
        if isinstance(operation, ACTIVATION_LAYERS):
            function = operation.activation if isinstance(operation, layers.Activation) else operation
            yield Site(part.name or operation.name, part, (), declared=True, function=function)
        elif is_stock(operation) or runs_keras_code(operation):
            if _takes_activation(operation) and operation.activation is not keras.activations.linear:
                yield Site(
                    part.name or operation.name, part, ("activation",), declared=True, function=operation.activation
                )
        elif not is_recurrent(operation):
            if part.path and not children(operation):
                yield Site(part.name, part, (), declared=False, function=operation)
            yield from _functions(part)


def children(layer: Any) -> list[tuple[Slot, Any]]:
    found: list[tuple[Slot, Any]] = []
    if isinstance(layer, keras.Sequential):
        found += [(("layers", index), child) for index, child in enumerate(layer.layers)]
    elif isinstance(layer, keras.Function):
        found += [(("operations", index), child) for index, child in enumerate(layer.operations)]
    if not (is_stock(layer) and found):
        found += [(slot, value) for slot, value in _held(layer) if isinstance(value, keras.Layer)]
    return [(slot, child) for slot, child in found if slot != ("activation",) or not _takes_activation(layer)]


def below(parent: str, name: str) -> str:
    return f"{parent}/{name}" if parent else name


def is_recurrent(layer: Any) -> bool:
    return isinstance(layer, layers.RNN | layers.Bidirectional) or hasattr(layer, "state_size")  # A cell has a size.


def runs_keras_code(operation: Any) -> bool:
    """Whether it is a layer that has Keras's own `call`, as a subclass may."""
    module = getattr(type(operation).call, "__module__", "")
    return (
        module.startswith("keras.") and isinstance(operation, keras.Layer) and not isinstance(operation, layers.Lambda)
    )


def _takes_activation(layer: Any) -> bool:
    function = getattr(layer, "activation", None)
    is_block = isinstance(function, keras.Model)
    return (is_stock(layer) or runs_keras_code(layer)) and callable(function) and not (is_block or is_recurrent(layer))


def _functions(part: Part) -> Iterator[Site]:
    if isinstance(part.operation, layers.Lambda) or not isinstance(part.operation, keras.Layer):
        return
    for slot, value in _held(part.operation):
        declared = slot == ("activation",) and callable(value) and not isinstance(value, keras.Layer)
        if declared or inspect.isroutine(value) or isinstance(value, partial):
            name = part.name if declared and part.name else below(part.name, "/".join(map(str, slot)))
            yield Site(name, part, slot, declared, value)


def _held(layer: Any) -> Iterator[tuple[Slot, Any]]:
    def items(slot: Slot, value: Any) -> Iterator[tuple[Slot, Any]]:
        if isinstance(value, dict | list | tuple):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from items((*slot, key), item)
        elif callable(value):
            yield slot, value

    for name, value in vars(layer).items():
        if name not in _bookkeeping() and not name.startswith(internals.TRACKING_PREFIX):
            yield from items((name,), value)


@cache
def _bookkeeping() -> frozenset[str]:
    """The attributes that Keras gives to any layer or model."""
    return frozenset(vars(keras.Model(name="blank")))
