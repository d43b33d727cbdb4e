"""Reads a traced TensorFlow graph, in which a user's own code shows as plainly as Keras's."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

CURVES = {"Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign", "Sigmoid", "Tanh", "Erf", "Erfc", "Sin"}
NORMALISERS = {"Softmax", "LogSoftmax"}
CHOICES = {"Maximum", "Select", "SelectV2"}
ARITHMETIC = {"AddV2", "Sub", "Mul", "RealDiv", "Neg", "Pow", "Square", "Exp", "Expm1", "Log1p", "Abs", "Minimum"}
ELEMENTWISE = CURVES | CHOICES | ARITHMETIC
ELEMENTWISE |= {"Identity", "IdentityN", "Cast", "Greater", "GreaterEqual", "Less", "LessEqual"}
POINTWISE = ELEMENTWISE | {
    "AddN",
    "DivNoNan",
    "Reciprocal",
    "Sqrt",
    "Rsqrt",
    "Log",
    "Cos",
    "Sinh",
    "Cosh",
    "Atan",
    "Sign",
}
"""With those that do not by themselves make a formula an activation."""
MATRIX_PRODUCTS = {"MatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum"}
AFFINE = {"AddV2", "Sub", "BiasAdd", "Conv2D", "DepthwiseConv2dNative", *MATRIX_PRODUCTS}
SHAPE_READERS = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}


class Formula(NamedTuple):
    """An activation that is written out in operations."""

    label: str
    x: tf.Tensor
    y: tf.Tensor
    is_elementwise: bool


class Dataflow:
    """Sorts a graph's tensors into data, weights and the rest, such as constants, shapes and masks."""

    def __init__(self, graph: tf.Graph, data: Iterable[tf.Tensor]) -> None:
        self._data = {tensor.name for tensor in data if tensor.dtype != tf.bool}
        fixed = {variable.handle.ref() for variable in graph.variables if not variable.trainable}
        self._weights = {tensor.name for tensor in graph.inputs if tensor.dtype == tf.resource}
        self._weights -= {inside.name for outside, inside in graph.captures if outside.ref() in fixed}
        for op in graph.get_operations():
            if op.type not in SHAPE_READERS:
                names = {tensor.name for tensor in op.inputs}
                kind = self._data if names & self._data else self._weights if names & self._weights else set()
                kind.update(tensor.name for tensor in op.outputs if tensor.dtype != tf.bool)

    def is_data(self, tensor: tf.Tensor) -> bool:
        return tensor.name in self._data

    def learns(self, op: tf.Operation) -> bool:
        """Whether it reads a weight that was made to be trained, even if its layer is frozen now."""
        return any(tensor.name in self._weights for tensor in op.inputs)

    def is_pointwise(self, op: tf.Operation) -> bool:
        """A formula may have a learnt factor, but a bias ends it."""
        return op.type in POINTWISE and not (op.type in AFFINE and self.learns(op))

    def formulas(self, ops: Iterable[tf.Operation]) -> list[Formula]:
        """The activations among `ops`: each is a run of element-wise operations on one tensor, with a curve in it."""
        roots: dict[str, tf.Tensor] = {}
        within: dict[str, list[str]] = {}
        found: dict[str, Formula] = {}
        for op in ops:
            varying = [tensor for tensor in op.inputs if self.is_data(tensor) or tensor.name in roots]
            if varying and op.type in NORMALISERS:
                found[op.name] = Formula(op.type.lower(), op.inputs[0], op.outputs[0], is_elementwise=False)
            sources = [roots.get(tensor.name, tensor) for tensor in varying]
            if op.type not in ELEMENTWISE or len({tensor.name for tensor in sources}) != 1 or self.learns(op):
                continue
            earlier = [name for tensor in varying for name in within.get(tensor.name, [])]
            if sources[0].dtype.is_floating and (_bends(op, varying) or (earlier and len(varying) > 1)):
                labels = [found.pop(name).label for name in earlier if name in found]
                label = f"{labels[0].removesuffix('_formula')}_formula" if labels else op.type.lower()
                found[op.name] = Formula(label, sources[0], op.outputs[0], is_elementwise=True)
                earlier = [op.name]
            roots[op.outputs[0].name], within[op.outputs[0].name] = sources[0], earlier
        return list(found.values())


def may_be_activation(x: tf.Tensor, y: tf.Tensor) -> bool:
    """Whether the way from `x` to `y` keeps the shape, draws no random numbers, and has no bias or kernel."""
    if y is x or not x.shape.is_compatible_with(y.shape):
        return False
    for op in (tensor.op for tensor in upstream(y, until=x) if tensor is not x):
        if op.op_def.is_stateful and op.type not in ("ReadVariableOp", "StatefulPartitionedCall"):
            return False
        if op.type in AFFINE:
            others = [tensor for tensor in op.inputs if all(source is not x for source in upstream(tensor, until=x))]
            if len(others) == 1 and nearest_weight(others[0]):
                return False
    return True


def guarded_operand(op: tf.Operation) -> tf.Tensor | None:
    """The input that must not be 0, or not be negative: a divisor, or that of a root or a logarithm."""
    if op.type in ("RealDiv", "DivNoNan"):
        return op.inputs[1]
    if op.type == "Pow":
        exponent = tf.get_static_value(op.inputs[1])
        return None if exponent is not None and np.all((exponent >= 0) & (exponent % 1 == 0)) else op.inputs[0]
    return op.inputs[0] if op.type in ("Reciprocal", "Sqrt", "Rsqrt", "Log", "Log1p") else None


def nearest_weight(tensor: tf.Tensor) -> str | None:
    """The name of the weight that was applied last on the way to `tensor`."""
    return next((source.name for source in upstream(tensor) if source.dtype == tf.resource), None)


def upstream(tensor: tf.Tensor, until: tf.Tensor | None = None) -> Iterator[tf.Tensor]:
    """The values and variables that `tensor` is computed from, nearest first."""
    waiting, seen = deque([tensor]), set()
    while waiting:
        yield (tensor := waiting.popleft())
        for source in () if tensor is until else tensor.op.inputs:
            if source.name not in seen and (source.dtype.is_floating or source.dtype == tf.resource):
                seen.add(source.name)
                waiting.append(source)


def _bends(op: tf.Operation, varying: list[tf.Tensor]) -> bool:
    if op.type == "Sin":  # The sine of a position is an encoding.
        return nearest_weight(op.inputs[0]) is not None
    if op.type == "Maximum":  # A floor such as 1e-7 only guards a logarithm or a division.
        return len(varying) == 2 or any(_is_zero(tensor) for tensor in op.inputs)
    if op.type in CHOICES:
        return len(varying) > 1 and varying[0].dtype == tf.bool
    return op.type in CURVES


def _is_zero(tensor: tf.Tensor) -> bool:
    value = tf.get_static_value(tensor)
    return value is not None and not value.any()
