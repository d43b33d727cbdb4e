"""The feed-forward block of a Transformer, plain or gated."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import keras
import numpy as np

from actlib.errors import UserError

from .base import KERAS_OPTIONS


@keras.saving.register_keras_serializable("actlib")
class FeedForward(keras.layers.Layer):
    """activation(x W) W2 or, if `gated`, (activation(x W) * x V) W2, as in "GLU Variants Improve Transformer".

    `hidden` is the plain block's width, and a gated one is narrowed until it has as many weights. With `out=None`
    there is no W2, and the width suits a next layer that is as wide as the input: two thirds of `hidden`.
    Other arguments go to each `Dense`.
    """

    def __init__(self, hidden: int, out: int | None, activation: Any, gated: bool = False, **kwargs: Any) -> None:
        super().__init__(**{key: kwargs.pop(key) for key in KERAS_OPTIONS if key in kwargs})
        for name, width in (("hidden", hidden), ("out", 1 if out is None else out)):
            if not isinstance(width, Integral) or width < 1:
                raise UserError(f"feed_forward's {name} must be a whole number of at least 1, not {width!r}.")
        self.supports_masking = True
        self.hidden, self.out, self.gated = int(hidden), out and int(out), gated
        self.activation = keras.activations.get(activation)
        self._dense_options = kwargs
        self._dense(1, "trial", 0)  # A wrong option is refused now, and not at the first batch.

    def build(self, input_shape: Any) -> None:
        width = self._width(input_shape[-1])
        hidden_shape = (*input_shape[:-1], width)
        self.expand = self._dense(width, "expand", 0)
        self.expand.build(input_shape)
        if isinstance(self.activation, keras.Layer) and not self.activation.built:
            self.activation.build(hidden_shape)
        if self.gated:
            self.linear = self._dense(width, "linear", 1)
            self.linear.build(input_shape)
            self.multiply = keras.layers.Multiply(name="multiply", dtype=self.dtype_policy)
        if self.out:
            self.project = self._dense(self.out, "project", 2)
            self.project.build(hidden_shape)

    def call(self, x: Any, mask: Any = None) -> Any:
        return self.apply(self.activation, x, mask)

    def apply(self, activation: Callable[[Any], Any], x: Any, mask: Any = None) -> Any:
        """The block's output with this activation in the place of its own."""
        y = activation(self.expand(x))
        if self.gated:
            y = self.multiply([y, self.linear(x)])
            if mask is not None:  # Multiply does this for a mask that comes with x, but a wrapper passes it apart.
                y = keras.ops.where(mask[..., None], y, 0)
        return self.project(y) if self.out else y

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[:-1], self.out or self._width(input_shape[-1]))

    def get_config(self) -> dict[str, Any]:
        own = {"hidden": self.hidden, "out": self.out, "gated": self.gated}
        activation = keras.activations.serialize(self.activation)
        dense = keras.saving.serialize_keras_object(dict(self._dense_options))
        return {**super().get_config(), **own, "activation": activation, **dense}

    def _width(self, inputs: int) -> int:
        if not self.gated:
            return self.hidden
        # The weights that one hidden unit costs on its way in, which a gated one pays twice, and on its way out.
        into = inputs + bool(self._dense_options.get("use_bias", True))
        out = self.out or into
        return max(1, round(self.hidden * (into + out) / (2 * into + out)))

    def _dense(self, width: int, name: str, place: int) -> keras.layers.Dense:
        options = dict(self._dense_options)
        for key in ("kernel_initializer", "bias_initializer"):
            if place and key in options:
                options[key] = _reseeded(keras.initializers.get(options[key]), place)
        return keras.layers.Dense(width, name=name, dtype=self.dtype_policy, trainable=self.trainable, **options)


def _reseeded(initializer: Any, place: int) -> Any:
    """One initializer, even an unseeded one, would start both halves of a gated pair with the same weights."""
    config = initializer.get_config() if isinstance(initializer, keras.Initializer) else {}
    if "seed" not in config:
        return initializer
    if isinstance(config["seed"], int):
        config["seed"] = int(np.random.default_rng([abs(config["seed"]), place]).integers(2**31))
    return initializer.from_config(config)
