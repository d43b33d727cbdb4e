"""The Transformer encoder that turns each word's EEG into an input embedding for BART."""

from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from actlib.activations import Maker

from .attention import Packing, attend, split_heads

EPSILON = 1e-5  # PyTorch's.


class EncoderLayer(keras.Layer):
    """PyTorch's `TransformerEncoderLayer`, on packed tokens."""

    def __init__(
        self,
        activation: Maker,
        width: int,
        heads: int,
        feed_forward: int,
        dropout: float,
        norm_first: bool,
        name: str,
        init: str = "pytorch",
    ) -> None:
        super().__init__(name=name)
        self.heads, self.norm_first = heads, norm_first
        # PyTorch's attention starts its input projection with Glorot's weights, and both projections with no bias.
        self.project = layers.Dense(3 * width, name="project")
        self.mix = _linear(width, width, init, "mix", zero_bias=True)
        if activation.gated:  # The pair takes the place of the first layer and its activation, at as many weights.
            self.expand = layers.Identity(name="expand")
            self.nonlinearity = activation.feed_forward(feed_forward, name="gate", **_start(width, init, activation))
        else:
            self.expand = layers.Dense(feed_forward, name="expand", **_start(width, init, activation))
            self.nonlinearity = activation()
        hidden = self.nonlinearity.compute_output_shape(self.expand.compute_output_shape((None, width)))[-1]
        self.contract = layers.Dense(width, name="contract", **_start(hidden, init, activation))
        self.norms = [layers.LayerNormalization(epsilon=EPSILON, name=f"norm{number}") for number in (1, 2)]
        self.dropout = layers.Dropout(dropout)

    def build(self, shape: tuple) -> None:
        for layer in (self.project, self.mix, self.expand, *self.norms):
            layer.build(shape)
        # An activation with a weight for each channel must have it before the learner lists what to train.
        shape = self.expand.compute_output_shape(shape)
        if not self.nonlinearity.built:
            self.nonlinearity.build(shape)
        self.contract.build(self.nonlinearity.compute_output_shape(shape))

    def call(self, x: tf.Tensor, real: tf.Tensor, training: bool = False) -> tf.Tensor:
        """`x` is [tokens, width], and `real` the mask of the padded batch that they were packed from."""
        packing, drop = Packing(real), partial(self.dropout, training=training)

        def attention(x: tf.Tensor) -> tf.Tensor:
            query, key, value = tf.split(split_heads(packing.spread(self.project(x)), 3 * self.heads), 3, axis=1)
            return self.mix(packing.pack(attend(query, key, value, packing.visible, drop)))

        def feed_forward(x: tf.Tensor) -> tf.Tensor:
            return self.contract(drop(self.nonlinearity(self.expand(x))))

        for block, norm in zip((attention, feed_forward), self.norms, strict=True):
            x = x + drop(block(norm(x))) if self.norm_first else norm(x + drop(block(x)))
        return x


class EegEncoder(keras.Layer):
    """[sentences, words, electrodes] and its mask, to the packed [words, out_width]."""

    def __init__(
        self,
        activation: Maker,
        out_width: int,
        *,
        electrodes: int = 105,
        depth: int = 6,
        width: int = 840,
        heads: int = 8,
        feed_forward: int = 2048,
        dropout: float = 0.1,
        norm_first: bool = False,
        positions: bool = False,
        init: str = "pytorch",
    ) -> None:
        """`init` is "pytorch"; "matched", which suits the feed-forward weights to the activation; or "glorot" for
        Keras's starting weights, drawn anew for each layer."""
        super().__init__(name="encoder")
        self.positions = positions
        self.lift = _linear(electrodes, width, init, "lift")  # 105 divides by neither 6 heads nor 8.
        self.stack = [
            EncoderLayer(activation, width, heads, feed_forward, dropout, norm_first, f"layer{number}", init)
            for number in range(1, depth + 1)
        ]
        self.to_bart = _linear(width, out_width, init, "to_bart")
        self.build((None, None, electrodes))
        if init != "glorot":  # Its `TransformerEncoder` is made of copies of one layer.
            for layer in self.stack[1:]:
                layer.set_weights(self.stack[0].get_weights())

    def build(self, shape: tuple) -> None:
        self.lift.build((None, shape[-1]))
        for layer in (*self.stack, self.to_bart):
            layer.build((None, self.lift.units))

    def call(self, eeg: tf.Tensor, real: tf.Tensor, training: bool = False) -> tf.Tensor:
        packing = Packing(real)
        x = self.lift(packing.pack(eeg))
        if self.positions:
            x += tf.cast(_sinusoids(packing.positions, self.lift.units), x.dtype)
        for layer in self.stack:
            x = layer(x, real, training=training)
        return tf.nn.relu(self.to_bart(x))


def _linear(inputs: int, outputs: int, init: str, name: str, zero_bias: bool = False) -> layers.Dense:
    return layers.Dense(outputs, name=name, **_start(inputs, init, zero_bias=zero_bias))


def _start(inputs: int, init: str, activation: Maker | None = None, zero_bias: bool = False) -> dict[str, Any]:
    """`torch.nn.Linear` starts with weights and biases that are uniform within 1 / sqrt(inputs)."""
    if init == "glorot":
        return {}
    if init == "matched" and activation:
        return {"kernel_initializer": activation.initializer()}
    uniform = partial(keras.initializers.RandomUniform, -(inputs**-0.5), inputs**-0.5)
    bias = "zeros" if zero_bias else uniform()
    return {"kernel_initializer": uniform(), "bias_initializer": bias}


def _sinusoids(positions: tf.Tensor, width: int) -> tf.Tensor:
    rates = (1e-4 ** (np.arange(width) // 2 * 2 / width)).astype("float32")
    return tf.sin(
        tf.cast(positions[:, None], tf.float32) * rates + (np.arange(width) % 2 * np.pi / 2).astype("float32")
    )
