"""Joins a formula and its derivative by `tf.custom_gradient`, each compiled into one pass over memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, ClassVar

import tensorflow as tf

if TYPE_CHECKING:
    from .base import Activation

Kernel = Callable[[list[tf.Tensor], list[tf.Tensor]], list[tf.Tensor]]

# XLA compiles for each shape and forgets none. Where shapes can keep changing, rows are padded to one of 16 sizes an
# octave. The usual batch sizes (32, 100, 128...) are among them, and are not copied.
SIZES_PER_OCTAVE = 16
EXACT_EAGER_SIZES = 16
# Up to this many values, calling a compiled kernel costs more than it saves.
MOST_UNCOMPILED = 4096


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
        # Kernels get flat tensors: with a reshape inside, XLA takes some functions, such as tanh, one value at a time.
        self.flat = [-1, layer.channels] if layer.channels else [-1]
        flat = tf.TensorSpec([None, *self.flat[1:]], dtype)
        theta = [] if layer.theta is None else [tf.TensorSpec(layer.theta.shape, layer.theta.dtype)]
        forward, backward = layer.compiles
        forward |= backward and dtype.size == 2  # Uncompiled, half precision's two casts are two more passes.
        kernel = partial(tf.function, autograph=False)
        self.forward: Kernel = kernel(self._forward, [[flat], theta], jit_compile=forward or None)
        self.backward: Kernel = kernel(self._backward, [[flat, flat], theta], jit_compile=backward or None)

    def __call__(self, x: tf.Tensor, *theta: tf.Tensor) -> tf.Tensor:
        is_small = x.shape.is_fully_defined() and x.shape.num_elements() <= MOST_UNCOMPILED
        forward, backward = (self._forward, self._backward) if is_small else (self.forward, self.backward)
        layout = _Layout(x, self.flat, None if is_small else self._varying_width(x.shape))

        @tf.custom_gradient
        def activate(x: tf.Tensor, *theta: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
            def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
                of_x, *of_theta = backward([layout.flatten(x), layout.flatten(upstream)], list(theta))
                return [layout.restore(of_x, upstream), *of_theta]

            # Hidden from the tape, which would make the kernel write out every intermediate for autodiff.
            (y,) = forward([tf.stop_gradient(layout.flatten(x))], [tf.stop_gradient(t) for t in theta])
            return layout.restore(y, x), gradient

        return activate(x, *theta)

    def _varying_width(self, shape: tf.TensorShape) -> int | None:
        """If the size can vary without end, the number of values that it is always a multiple of."""
        narrowest = self.layer.channels or 1
        if tf.executing_eagerly():
            if len(self.eager_sizes) < EXACT_EAGER_SIZES:
                self.eager_sizes.add(shape.num_elements())
            return None if shape.num_elements() in self.eager_sizes else narrowest
        # In a step that is compiled whole, padding saves nothing, and inside a loop XLA cannot work it out.
        if tf.__internal__.get_enclosing_xla_context():
            return None
        known = takewhile(bool, reversed(shape.as_list() if shape.rank else []))
        return None if shape.is_fully_defined() else max(math.prod(known), narrowest)

    def _forward(self, tensors: list[tf.Tensor], theta: list[tf.Tensor]) -> list[tf.Tensor]:
        x, *wide = _widened([*tensors, *theta])
        return [tf.cast(self._keep_nan(x, self.layer.value(x, *wide)), tensors[0].dtype)]

    def _backward(self, tensors: list[tf.Tensor], theta: list[tf.Tensor]) -> list[tf.Tensor]:
        x, upstream, *wide = _widened([*tensors, *theta])
        gradients = [upstream * self._keep_nan(x, self.layer.derivative(x, *wide))]
        gradients += [self.layer.theta_gradient(x, t, upstream) for t in wide]
        return [tf.cast(gradient, of.dtype) for gradient, of in zip(gradients, [tensors[0], *theta], strict=True)]

    def _keep_nan(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        # A comparison with NaN is false, so a branch would turn a diverged network's NaN into a plausible 0.
        return tf.where(tf.equal(x, x), y, x) if self.layer.branches else y


class _Layout:
    """Takes tensors of x's shape to the kernels' flat one and back. With a `width`, rows of it are added as padding."""

    def __init__(self, x: tf.Tensor, flat: list[int], width: int | None) -> None:
        self.flat, self.static = flat, x.shape
        self.padding = None
        if width:
            with tf.device("CPU"):  # A size that is worked out on a GPU has to be waited for.
                rows, per_row = tf.size(x) // width, width // math.prod(flat[1:])
                octave = tf.floor(tf.math.log(tf.cast(rows // SIZES_PER_OCTAVE + 1, tf.float32)) / math.log(2))
                self.length = rows * per_row
                self.padding = [[0, -rows % tf.cast(2**octave, tf.int32) * per_row], [0, 0]][: len(flat)]

    def flatten(self, tensor: tf.Tensor) -> tf.Tensor:
        tensor = tf.reshape(tensor, self.flat)
        return tensor if self.padding is None else tf.pad(tensor, self.padding)

    def restore(self, tensor: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
        shape = self.static if self.static.is_fully_defined() else tf.shape(like)
        tensor = tf.reshape(tensor if self.padding is None else tensor[: self.length], shape)
        tensor.set_shape(self.static)
        return tensor


def _widened(tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    # In half precision x**3 overflows and sums lose their small terms.
    return [tf.cast(tensor, tf.float64 if tensors[0].dtype == tf.float64 else tf.float32) for tensor in tensors]
