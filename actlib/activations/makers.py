"""The `activation` that a `build` function gets, and the starting weights that suit an activation."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.errors import UserError
from actlib.rows import parse_activation

from .base import Activation
from .feed_forward import FeedForward
from .registry import gate_of, get


class Maker:
    """Makes layers of one activation. `made` counts them."""

    def __init__(self, activation: str, /, **options: Any) -> None:
        self.name, written = parse_activation(activation)
        self.options = written | options
        self.made = 0
        self._gate = gate_of(self.name, self.options)
        self.function()

    @property
    def gated(self) -> bool:
        """Whether this is a gated unit, which only `feed_forward` can make."""
        return self._gate is not None

    def __call__(self, *inputs: Any, **options: Any) -> Activation:
        """A new layer."""
        if inputs:
            raise UserError("`activation` makes a layer, so call it first: Dense(64, activation=activation()).")
        return self._next_layer(self.name, self.options | options)

    def function(self, **options: Any) -> Activation:
        """A layer to look at, which is not counted. For a gated unit it is the gate's activation."""
        name, own = self._gate or (self.name, self.options)
        return get(name, **{"name": name, **own, **options})

    def feed_forward(self, hidden: int, out: int | None = None, **options: Any) -> FeedForward:
        """Dense(hidden), the activation and Dense(out), as one layer. Without `out` it ends after the activation.

        A gated unit is narrowed until it has as many weights. `options` are those of `Dense`, such as
        `kernel_initializer`, and the whole layer's `name`, `dtype` and `trainable`.
        """
        name, own = self._gate or (self.name, self.options)
        layer = self._next_layer(name, own | {key: options[key] for key in ("dtype", "trainable") if key in options})
        return FeedForward(hidden, out, layer, self.gated, **{"name": f"feed_forward{self.made}", **options})

    def initializer(self, seed: int | None = None) -> keras.initializers.VarianceScaling:
        """Starting weights of variance 1 / (fan-in * E[f(z)**2]) for a standard normal z, so that the variance of a
        layer's input is that of the last layer's. It is He's rule for ReLU, and LeCun's for SELU."""
        # A gated unit needs no rule of its own: its linear half is independent, with a second moment of 1.
        z = np.linspace(-10, 10, 20_000)
        with tf.init_scope():
            layer = self.function(dtype="float64")
            layer.build((1,) * 5)
            theta = [] if layer.theta is None else [tf.convert_to_tensor(layer.theta)]
            y = layer.value(tf.constant(z[:, None]), *theta).numpy()[:, 0]
        with np.errstate(all="ignore"):
            density = np.exp(-(z**2) / 2)
            terms = y**2 * density / density.sum()
        moment = terms.sum()
        # Any sum on a grid is finite. That of an infinite integral has not died away at the ends, or sits at a pole.
        if max(terms[0], terms[-1]) > 1e-6 * moment or terms.max() > 0.1 * moment:
            moment = math.inf
        if not 0 < moment < math.inf:
            raise UserError(f"No starting weights suit {self.name}: its mean square on normal inputs is {moment:g}.")
        return keras.initializers.VarianceScaling(float(f"{1 / moment:.6g}"), "fan_in", "truncated_normal", seed)

    def _next_layer(self, name: str, options: dict[str, Any]) -> Activation:
        # Names are the same for every activation, so that TensorBoard draws all rows' first one in one chart.
        layer = get(name, **{"name": f"activation{self.made + 1}", **options})
        self.made += 1
        return layer


def maker(activation: str, /, **options: Any) -> Maker:
    """The `activation` that `compare` gives to `build` for this row. Its name and options are checked at once."""
    return Maker(activation, **options)


def initializer(activation: str, seed: int | None = None) -> keras.initializers.VarianceScaling:
    """Starting weights of variance 1 / (fan-in * E[f(z)**2]): He's for ReLU, and LeCun's for SELU."""
    return Maker(activation).initializer(seed)
