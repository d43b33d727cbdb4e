"""Joins a formula and its derivative by `tf.custom_gradient`, and chooses how each of them runs.

On a large tensor, each direction is compiled into one pass over memory. A graph that is traced with no tape open
may be an export, so it gets Keras's own operations.
"""

import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, ClassVar

import tensorflow as tf

from actlib import devices
from actlib.internals import modes
from actlib.internals.gradients import tie_to_graph

if TYPE_CHECKING:
    from .base import Activation

type Tensors = Sequence[tf.Tensor]

# XLA compiles for each shape and forgets none. Where shapes can keep changing, rows are padded to one of 16 sizes an
# octave. The usual batch sizes (32, 100, 128...) are among them, and are not copied.
SIZES_PER_OCTAVE = 16
EXACT_EAGER_SIZES = 16
# Not 0, where a formula such as sin(a * x) / x would put NaN into its parameters' gradient.
PADDING_VALUE = 0.7
# Up to this many values, calling a compiled kernel costs more than it saves.
MOST_UNCOMPILED = 4096


@tf.autograph.experimental.do_not_convert
def activate(layer: Activation, x: tf.Tensor, theta: Tensors) -> tf.Tensor:
    """The layer's value at x, with its derivative attached. `theta` is empty if it learns nothing."""
    if depth := modes.forward_mode_depth(x):
        # Forward mode through a custom gradient silently gives 0, in a graph and when nested. Nested on eager
        # operations it is wrong even for sin(x) * sin(x) * sin(x), but right on a traced function.
        if depth > 1 and tf.executing_eagerly():
            return Kernels.of(layer, x.dtype).stock(x, list(theta))
        return _stock(layer, x, theta)
    may_be_exported = not tf.executing_eagerly() and not modes.is_taped()
    if _is_from_outer_graph(x):
        x = tf.identity(x)  # The gradient of a tf.cond cannot take a tensor from outside its branch.

    def gradient(upstream: tf.Tensor) -> Tensors:
        if _is_worth_compiling(x) and not modes.is_exporting():
            return Kernels.of(layer, x.dtype).gradients(x, theta, upstream)
        return _gradients(layer, x, theta, upstream)

    @tf.custom_gradient
    def function(x: tf.Tensor, *theta: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], Tensors]]:
        # A tape would make the kernel write out every intermediate. The graph must stay differentiable all the same,
        # because tf.vectorized_map drops custom gradients.
        with modes.unrecorded():
            if may_be_exported:
                return _stock(layer, x, theta), gradient
            if _is_worth_compiling(x):
                return Kernels.of(layer, x.dtype).value(x, theta), gradient
            return _value(layer, x, theta), gradient

    y = function(x, *theta)
    if tf.is_symbolic_tensor(y):
        tie_to_graph(y)
    return y


def _is_from_outer_graph(x: tf.Tensor) -> bool:
    return tf.is_symbolic_tensor(x) and x.graph is not tf.compat.v1.get_default_graph()


def _is_worth_compiling(x: tf.Tensor) -> bool:
    is_small = x.shape.is_fully_defined() and x.shape.num_elements() <= MOST_UNCOMPILED
    return not is_small and not modes.is_inside_xla() and devices.has_xla()


def _stock(layer: Activation, x: tf.Tensor, theta: Tensors) -> tf.Tensor:
    return tf.cast(layer.stock(*_widened(x, *theta)), x.dtype)


def _value(layer: Activation, x: tf.Tensor, theta: Tensors) -> tf.Tensor:
    wide, *theta = _widened(x, *theta)
    return tf.cast(_keep_nan(layer, wide, layer.value(wide, *theta)), x.dtype)


def _gradients(layer: Activation, x: tf.Tensor, theta: Tensors, upstream: tf.Tensor) -> list[tf.Tensor]:
    inputs = [x, *theta]
    x, upstream, *theta = _widened(x, upstream, *theta)
    gradients = [upstream * _keep_nan(layer, x, layer.derivative(x, *theta))]
    if theta:
        flat = _flat_shape(layer)
        if x.shape.rank != len(flat):
            x, upstream = tf.reshape(x, flat), tf.reshape(upstream, flat)
        gradients.append(layer.theta_gradient(x, theta[0], upstream))
    return [tf.cast(gradient, of.dtype) for gradient, of in zip(gradients, inputs, strict=True)]


def _keep_nan(layer: Activation, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    # A comparison with NaN is false, so a branch would turn a diverged network's NaN into a plausible 0.
    return tf.where(tf.equal(x, x), y, x) if layer.branches else y


def _widened(*tensors: tf.Tensor) -> list[tf.Tensor]:
    # In half precision x**3 overflows and sums lose their small terms.
    dtype = tf.float64 if tensors[0].dtype == tf.float64 else tf.float32
    return [tensor if tensor.dtype == dtype else tf.cast(tensor, dtype) for tensor in tensors]


def _flat_shape(layer: Activation) -> list[int]:
    return [-1, layer.channels] if layer.channels else [-1]


class Kernels:
    """One formula's compiled value and gradients, for one dtype."""

    _known: ClassVar[dict[Hashable, Kernels]] = {}
    layer: Any

    @classmethod
    def of(cls, layer: Activation, dtype: tf.DType) -> Kernels:
        key = layer.identity, layer.channels, dtype, layer.variable_dtype
        if key not in cls._known:
            cls._known[key] = cls(layer, dtype)
        # Kernels are traced on first use, by when an earlier layer's options may have been changed.
        # Not the layer itself, which would keep the weights of every layer before it.
        cls._known[key].layer = weakref.proxy(layer)
        return cls._known[key]

    def __init__(self, layer: Activation, dtype: tf.DType) -> None:
        self.eager_sizes: set[int] = set()
        # Kernels get flat tensors: with a reshape inside, XLA takes some functions, such as tanh, one value at a time.
        flat = tf.TensorSpec([None, *_flat_shape(layer)[1:]], dtype)
        theta = [] if layer.theta is None else [tf.TensorSpec(layer.theta.shape, layer.theta.dtype)]
        forward, backward = layer.compiles
        forward |= backward and dtype.size == 2  # Uncompiled, half precision's two casts are two more passes.
        kernel = partial(tf.function, autograph=False)
        self.stock = kernel(self._stock, reduce_retracing=True)
        self.forward = kernel(self._forward if forward else self._stock, [flat, theta], jit_compile=forward or None)
        self.backward = kernel(self._backward, [flat, theta, flat], jit_compile=backward or None)

    def value(self, x: tf.Tensor, theta: Tensors) -> tf.Tensor:
        layout = _Layout(x, _flat_shape(self.layer), self._varying_width(x.shape))
        return layout.restore(self.forward(layout.flatten(x, PADDING_VALUE), list(theta)))

    def gradients(self, x: tf.Tensor, theta: Tensors, upstream: tf.Tensor) -> list[tf.Tensor]:
        layout = _Layout(x, _flat_shape(self.layer), self._varying_width(x.shape))
        theta = list(map(tf.identity, theta))  # In the gradient of a tf.cond, a function cannot take theta directly.
        of_x, *of_theta = self.backward(layout.flatten(x, PADDING_VALUE), theta, layout.flatten(upstream, 0))
        return [layout.restore(of_x), *of_theta]

    def _stock(self, x: tf.Tensor, theta: Tensors) -> tf.Tensor:
        return _stock(self.layer, x, theta)

    def _forward(self, x: tf.Tensor, theta: Tensors) -> tf.Tensor:
        return _value(self.layer, x, theta)

    def _backward(self, x: tf.Tensor, theta: Tensors, upstream: tf.Tensor) -> list[tf.Tensor]:
        return _gradients(self.layer, x, theta, upstream)

    def _varying_width(self, shape: tf.TensorShape) -> int | None:
        """If the size can vary without end, the number of values that it is always a multiple of."""
        narrowest = self.layer.channels or 1
        if tf.executing_eagerly():
            if len(self.eager_sizes) < EXACT_EAGER_SIZES:
                self.eager_sizes.add(shape.num_elements())
            return None if shape.num_elements() in self.eager_sizes else narrowest
        known = takewhile(bool, reversed(shape.as_list() if shape.rank else []))
        return None if shape.is_fully_defined() else max(math.prod(known), narrowest)


class _Layout:
    """Takes tensors of x's shape to the kernels' flat one and back. With a `width`, rows of it are added as padding."""

    def __init__(self, x: tf.Tensor, flat: list[int], width: int | None) -> None:
        self.flat, self.static = flat, x.shape
        self.shape = x.shape if x.shape.is_fully_defined() else tf.shape(x)
        self.padding = None
        if width:
            size = tf.size(x)  # Taken where x is, or all of x would be copied to the host.
            with tf.device("CPU"):  # A size that is worked out on a GPU has to be waited for.
                rows, per_row = size // width, width // math.prod(flat[1:])
                octave = tf.floor(tf.math.log(tf.cast(rows // SIZES_PER_OCTAVE + 1, tf.float32)) / math.log(2))
                self.length = rows * per_row
                self.padding = [[0, -rows % tf.cast(2**octave, tf.int32) * per_row], [0, 0]][: len(flat)]

    def flatten(self, tensor: tf.Tensor, padding_value: float) -> tf.Tensor:
        tensor = tf.reshape(tensor, self.flat)
        if self.padding is None:
            return tensor
        return tf.pad(tensor, self.padding, constant_values=tf.constant(padding_value, tensor.dtype))

    def restore(self, tensor: tf.Tensor) -> tf.Tensor:
        tensor = tf.reshape(tensor if self.padding is None else tensor[: self.length], self.shape)
        tensor.set_shape(self.static)
        return tensor
