"""Addresses of what a layer holds.

This is loaded the moment Keras is, which may be halfway through any of our modules. So it imports none of them.
"""

from typing import Any

import keras

type Slot = tuple[Any, ...]
"""Where a layer holds something: an attribute's name, then the keys into any lists or dicts."""


def follow(holder: Any, slot: Slot) -> Any:
    for index, key in enumerate(slot):
        holder = holder[key] if index else getattr(holder, key)
    return holder


def with_item(container: Any, keys: Slot, item: Any) -> Any:
    """Nested lists, tuples and dicts, copied so that `item` stands at `keys`."""
    if not keys:
        return item
    copy: Any = dict(container) if isinstance(container, dict) else list(container)
    copy[keys[0]] = with_item(container[keys[0]], keys[1:], item)
    return tuple(copy) if isinstance(container, tuple) else copy


def is_stock(operation: Any) -> bool:
    """Whether it is one of Keras's layers or ours, which keep an activation as `activation` and in their config."""
    is_library = type(operation).__module__.startswith(("keras.", "actlib.activations.", "actlib.models.layers"))
    return is_library and isinstance(operation, keras.Layer) and not isinstance(operation, keras.layers.Lambda)
