"""Puts a new activation into a model, in such a way that it is still there after saving and loading."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any, ClassVar

import keras
from keras.saving import deserialize_keras_object, serialize_keras_object

from actlib.internals import surgery
from actlib.training.slots import Slot, follow, is_stock, with_item

type Place = tuple[tuple[Slot, ...], Slot]
"""The path from a layer down to one of its parts, and the part's slot. With no slot, the part itself is meant."""


def replace(layer: Any, path: tuple[Slot, ...], slot: Slot, activation: keras.Layer) -> None:
    """Put `activation` at that place in `layer`."""
    held = follow(layer, path[0] if path else slot)
    if not is_stock(layer):
        Swapped.note(layer, (path, slot))
    if not path:
        _assign(layer, slot, activation)
    elif len(path) == 1 and not slot:
        surgery.become(held, activation, layer)
    else:
        _replace_when_built(held, path[1:], slot, activation)


@dataclass(frozen=True)
class _Changes:
    places: tuple[Place, ...] = ()
    before: Mapping[str, Any] = field(default_factory=dict)
    """The block's own attributes as they were, which is how its `get_config` expects them."""


@keras.saving.register_keras_serializable("actlib")
class Swapped(keras.Layer):
    """Mixed into the class of a user's block, whose `__init__` would bring back its old activations on loading.

    The config holds the block's own config and the activations to put in afterwards.
    """

    block_class: ClassVar[Any] = None
    swap_changes = _Changes()

    @staticmethod
    def note(block: keras.Layer, place: Place) -> None:
        if not isinstance(block, Swapped):
            object.__setattr__(block, "__class__", _swapped_class(block.__class__))
        changes, (path, slot) = block.swap_changes, place
        before = {} if path else {slot[0]: getattr(block, slot[0])}
        places = tuple(dict.fromkeys([*changes.places, place]))
        vars(block)["swap_changes"] = _Changes(places, {**before, **changes.before})

    def get_config(self) -> dict[str, Any]:
        # Keras's automatic config works only for an object whose class does not define `get_config`.
        plain = object.__new__(self.block_class)
        vars(plain).update(vars(self), **self.swap_changes.before)
        block = {
            "module": self.block_class.__module__,
            "class_name": self.block_class.__name__,
            "registered_name": keras.saving.get_registered_name(self.block_class),
            "config": serialize_keras_object(plain.get_config()),
        }
        activations = [
            {"path": path, "slot": slot, "layer": serialize_keras_object(self._at(path, slot))}
            for path, slot in self.swap_changes.places
        ]
        return {"name": self.name, "block": block, "activations": activations}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> keras.Layer:
        known = {config["block"]["registered_name"]: cls.block_class} if cls.block_class else {}
        block = deserialize_keras_object(config["block"], custom_objects={**known, **(custom_objects or {})})
        for change in config["activations"]:
            path, slot = tuple(map(tuple, change["path"])), tuple(change["slot"])
            _replace_when_built(block, path, slot, deserialize_keras_object(change["layer"]))
        return block

    def __reduce__(self) -> tuple[Any, ...]:
        # Keras's loader is a method of the class, and pickle cannot find a class that was made while running.
        load, arguments = super().__reduce__()
        return getattr(keras.Layer, load.__name__), arguments

    def _at(self, path: tuple[Slot, ...], slot: Slot) -> Any:
        held = self
        for step in (*path, slot):
            held = follow(held, step)
        return held


@cache
def _swapped_class(block_class: type) -> type:
    # It keeps the block's name, by which Keras files its weights, but is saved under the registered name of `Swapped`.
    mixed = type(block_class.__name__, (Swapped, block_class), {"block_class": block_class, "__module__": __name__})
    for kind in (mixed, Swapped):
        keras.saving.register_keras_serializable("actlib", "Swapped")(kind)
    return mixed


def _replace_when_built(layer: Any, path: tuple[Slot, ...], slot: Slot, activation: keras.Layer) -> None:
    """A block that is being loaded may make its layers only in `build`."""
    if is_stock(layer) or layer.built:
        replace(layer, path, slot, activation)
        return
    build: Callable[..., None] = layer.build

    @wraps(build)
    def build_and_replace(*args: Any, **kwargs: Any) -> None:
        build(*args, **kwargs)
        replace(layer, path, slot, activation)

    vars(layer)["build"] = build_and_replace
    with suppress(AttributeError, LookupError, TypeError):
        replace(layer, path, slot, activation)


def _assign(holder: keras.Layer, slot: Slot, activation: keras.Layer) -> None:
    with surgery.replacing_sublayer(holder, follow(holder, slot)):
        setattr(holder, slot[0], with_item(getattr(holder, slot[0]), slot[1:], activation))
