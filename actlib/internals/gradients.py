"""TensorFlow's registry of gradient functions, which forgets nothing."""

import weakref

import tensorflow as tf
from tensorflow.python.framework import ops, registry


def tie_to_graph(y: tf.Tensor) -> None:
    """Has the custom gradient that `y` was traced with end when its graph does.

    Left in the registry, it would keep that graph for good, and with it the weights of the whole model.
    """
    name, entries = y.op.get_attr("_gradient_op_type").decode(), ops.gradient_registry._registry
    function = entries[name][registry._TYPE_TAG]
    y.op.own_gradient = function
    held = weakref.ref(function)
    entries[name][registry._TYPE_TAG] = lambda op, *upstream: held()(op, *upstream)  # type: ignore[misc]
    weakref.finalize(function, entries.pop, name).atexit = False
