"""Changes the layers of a model that is built, which Keras forbids."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras


@contextmanager
def replacing_sublayer(holder: keras.Layer, old: Any) -> Iterator[None]:
    """Inside it, `holder` forgets `old` and takes a new layer."""
    tracker = holder._tracker
    was_locked = tracker.locked
    tracker.unlock()
    tracker.untrack(old)
    yield
    tracker.locked = was_locked


def become(old: Any, new: keras.Layer, holder: keras.Layer) -> None:
    """Turn the object `old` into `new`, so that every list, graph and attribute that holds it has the new one."""
    if vars(old) is vars(new):
        return
    was_layer = isinstance(old, keras.Layer)
    for node in old._inbound_nodes:
        node.arguments = type(node.arguments)(*node.input_tensors[:1])  # Such as the 0 of maximum(x, 0).
    vars(new).update(name=old.name, _inbound_nodes=old._inbound_nodes, _outbound_nodes=old._outbound_nodes)
    object.__setattr__(old, "__class__", type(new))
    object.__setattr__(old, "__dict__", vars(new))
    if not was_layer:
        holder._tracker.track(old)
        holder._layers[:] = holder.layers
