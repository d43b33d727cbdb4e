"""Joins a formula and its derivative by `tf.custom_gradient`, each compiled into one pass over memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, ClassVar

import tensorflow as tf

if TYPE_CHECKING:
    from .base import Activation

Kernel = Callable[[list[tf.Tensor], list[tf.Tensor]], list[tf.Tensor]]

# XLA compiles for each shape and forgets none. Where shapes can keep changing, rows are padded to one of 16 sizes an
# octave. The usual batch sizes (32, 100, 128...) are among them, and are not copied.
SIZES_PER_OCTAVE = 16
EXACT_EAGER_SIZES = 16


class Fused:
    """One activation's forward and backward kernels, for one dtype."""

    _known: ClassVar[dict[Hashable, Fused]] = {}

    @classmethod
    def of(cls, layer: Activation, dtype: tf.DType) -> Fused:
        key = layer.identity, layer.channels, dtype, layer.variable_dtype
        if key not in cls._known:
            cls._known[key] = cls(layer, dtype)
        return cls._known[key]

    def __init__(self, layer: Activation, dtype: tf.DType) -> None:
        self.layer = layer
        self.eager_sizes: set[int] = set()
        matrix = tf.TensorSpec([None, None], dtype)
        theta = [] if layer.theta is None else [tf.TensorSpec(layer.theta.shape, layer.theta.dtype)]
        self.forward = _Compiled(self._forward, [[matrix], theta], layer.compiles)
        self.backward = _Compiled(self._backward, [[matrix, matrix], theta], layer.compiles)

    def __call__(self, x: tf.Tensor, *theta: tf.Tensor) -> tf.Tensor:
        width, padded = self._layout(x.shape)

        def apply(direction: _Compiled, tensors: list[tf.Tensor], theta: list[tf.Tensor]) -> list[tf.Tensor]:
            kernel = direction.padded if padded else direction.exact
            first, *rest = kernel([tf.reshape(tensor, [-1, width]) for tensor in tensors], theta)
            first = tf.reshape(first, x.shape if x.shape.is_fully_defined() else tf.shape(tensors[0]))
            first.set_shape(x.shape)
            return [first, *rest]

        @tf.custom_gradient
        def activate(x: tf.Tensor, *theta: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
            def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
                return apply(self.backward, [x, tf.convert_to_tensor(upstream)], list(theta))

            # Hidden from the tape, which would make the kernel write out every intermediate for autodiff.
            (y,) = apply(self.forward, [tf.stop_gradient(x)], [tf.stop_gradient(t) for t in theta])
            return y, gradient

        return activate(x, *theta)

    def _layout(self, shape: tf.TensorShape) -> tuple[int, bool]:
        """The width of the matrix that the kernels see, and whether its number of rows can vary without end."""
        narrowest = self.layer.channels or 1
        if tf.executing_eagerly():
            if len(self.eager_sizes) < EXACT_EAGER_SIZES:
                self.eager_sizes.add(shape.num_elements())
            return narrowest, shape.num_elements() not in self.eager_sizes
        if shape.is_fully_defined():
            return narrowest, False
        width = 1
        for length in reversed(shape.as_list() if shape.rank else []):
            if not length:
                break
            width *= length
        return max(width, narrowest), True

    def _widen(self, tensors: list[tf.Tensor], theta: list[tf.Tensor]) -> list[tf.Tensor]:
        # In half precision x**3 overflows and sums lose their small terms.
        dtype = tf.float64 if tensors[0].dtype == tf.float64 else tf.float32
        shape = [-1, self.layer.channels] if self.layer.channels else [-1]
        return [tf.cast(tensor, dtype) for tensor in [*(tf.reshape(tensor, shape) for tensor in tensors), *theta]]

    def _keep_nan(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        # A comparison with NaN is false, so a branch would turn a diverged network's NaN into a plausible 0.
        return tf.where(tf.equal(x, x), y, x) if self.layer.compiles else y

    def _forward(self, tensors: list[tf.Tensor], theta: list[tf.Tensor]) -> list[tf.Tensor]:
        x, *wide = self._widen(tensors, theta)
        return [_like(tensors[0], self._keep_nan(x, self.layer.value(x, *wide)))]

    def _backward(self, tensors: list[tf.Tensor], theta: list[tf.Tensor]) -> list[tf.Tensor]:
        x, upstream, *wide = self._widen(tensors, theta)
        gradients = [upstream * self._keep_nan(x, self.layer.derivative(x, *wide))]
        gradients += [self.layer.theta_gradient(x, t, upstream) for t in wide]
        return [_like(like, gradient) for like, gradient in zip([tensors[0], *theta], gradients, strict=True)]


class _Compiled:
    """A kernel as one XLA program: `exact` runs it as it is, `padded` on a bounded set of shapes."""

    def __init__(self, kernel: Kernel, signature: list[list[tf.TensorSpec]], compiles: bool) -> None:
        self.exact = tf.function(kernel, signature, autograph=False, jit_compile=compiles or None)
        self.padded = tf.function(self._pad, signature, autograph=False)

    def _pad(self, tensors: list[tf.Tensor], theta: list[tf.Tensor]) -> list[tf.Tensor]:
        rows = tf.shape(tensors[0])[0]
        with tf.device("CPU"):  # A size that is worked out on a GPU has to be waited for.
            octave = tf.floor(tf.math.log(tf.cast(rows // SIZES_PER_OCTAVE + 1, tf.float32)) / math.log(2))
            extra = -rows % tf.cast(2**octave, tf.int32)
        first, *rest = self.exact([tf.pad(tensor, [[0, extra], [0, 0]]) for tensor in tensors], theta)
        return [first[:rows], *rest]


def _like(model: tf.Tensor, tensor: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.cast(tensor, model.dtype), tf.shape(model))
