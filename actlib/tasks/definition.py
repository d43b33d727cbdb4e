"""What a row's activation computes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from actlib.rows import Row, activation_name
from actlib.storage import fingerprint

from .task import UNKNOWN, Definition

if TYPE_CHECKING:
    from actlib.activations import Maker

CURVE = "the activation's curve"


def define_table_row(row: Row, activation: Maker, learning_rate: float, **more: str) -> Definition:
    """In the papers' tables, the settings say everything about a row but what its activation is."""
    parts = {"the activation": _code(activation), **curve_of(row), **more}
    return Definition(parts, learning_rate, function_of(activation))


def curve_of(row: Row) -> dict[str, str]:
    """The part by which runs of format 1 are known. Their rows had no options, and were not gated."""
    import tensorflow as tf

    from actlib.activations import get, maker

    if row.options or maker(row.activation).gated:
        return {}
    layer, x = get(row.activation, dtype="float64"), tf.constant(np.linspace(-12.1, 12.3, 97)[:, None])
    layer.build((1,) * 5)
    return {CURVE: fingerprint(_rounded(layer.value(x, *(weight.value for weight in layer.weights))[:, 0]))}


def function_of(activation: Maker) -> str:
    """A fingerprint of the values and gradients, from near 0 to far out, with any learnt parameters as they start."""
    import tensorflow as tf

    magnitudes = np.geomspace(1e-3, 1e3, 200)
    x, layer = tf.constant(np.concatenate([-magnitudes, magnitudes])[:, None]), activation.function(dtype="float64")
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x)
    gradients = tape.gradient(y, [x, *layer.trainable_weights], unconnected_gradients="zero")
    per_channel = bool(layer.channels)
    return fingerprint(activation.gated, per_channel, *(_rounded(np.arcsinh(each)) for each in [y, *gradients]))


def _code(activation: Maker) -> str:
    """A built-in one is known by its name. The user's own is known by its graph, both ways."""
    import tensorflow as tf

    from actlib.activations.registry import is_builtin
    from actlib.training.graphs import function_fingerprint

    layer, x = activation.function(dtype="float32"), tf.zeros([2, 3])
    if is_builtin(layer.name):
        return activation_name(activation.name, activation.options)
    layer(x)

    def both_ways(x: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return y, tape.gradient(y, [x, *layer.trainable_weights], unconnected_gradients="zero")

    return function_fingerprint(tf.function(both_ways, autograph=False).get_concrete_function(x), []) or UNKNOWN


def _rounded(values: Any) -> np.ndarray:
    return np.round(values, 7) + 0.0  # Adding 0 turns -0 into 0.
