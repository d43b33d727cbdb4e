"""Faster forms of two Keras layers, as the CNN uses them. They give the same numbers and save the same weights."""

from typing import Any

import keras
import tensorflow as tf

from actlib import devices
from actlib.internals.modes import is_exporting

from .fourier import TILE, convolve


@keras.saving.register_keras_serializable("actlib")
class FourierConv2D(keras.layers.Conv2D):
    """A `Conv2D` that goes through the Fourier domain where that is faster: large kernels, on a CPU, in float32.

    An exported model gets the plain convolution, which other runtimes know how to quantise.
    """

    def convolution_op(self, inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
        size, sides = self.kernel_size[0], inputs.shape[1:3]
        plain = (self.padding, self.strides, self.dilation_rate, self.groups) == ("same", (1, 1), (1, 1), 1)
        square = self.kernel_size == (size, size) and size % 2 and self.data_format == "channels_last"
        # The transforms cost the same for few channels, and more per pixel as the image grows.
        pays = size >= 5 and kernel.shape[2] >= 16 and all(side and 2 * TILE <= side <= 6 * TILE for side in sides)
        on_cpu = inputs.dtype == tf.float32 and not devices.has_gpu()
        if plain and square and pays and on_cpu and not is_exporting():
            return convolve(inputs, tf.convert_to_tensor(kernel))
        return super().convolution_op(inputs, kernel)


@keras.saving.register_keras_serializable("actlib")
class FusedBatchNormalization(keras.layers.BatchNormalization):
    """`BatchNormalization` of images, which trains through TensorFlow's one fused kernel in place of a dozen passes."""

    def call(self, inputs: tf.Tensor, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        plain = inputs.shape.rank == 4 and self.axis == -1 and self.scale and self.center and mask is None
        if not (training and self.trainable and plain):
            return super().call(inputs, training, mask)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(inputs, self.gamma, self.beta, epsilon=self.epsilon)
        # The kernel returns the unbiased variance, and Keras keeps the plain one.
        count = tf.cast(tf.reduce_prod(tf.shape(inputs)[:-1]), variance.dtype)
        for moving, batch in ((self.moving_mean, mean), (self.moving_variance, variance * (count - 1) / count)):
            moving.assign(moving * self.momentum + batch * (1 - self.momentum))
        return outputs
