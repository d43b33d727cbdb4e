"""An activation as Keras's own function, or else as a small model of `keras.ops` operations."""

from collections.abc import Callable
from functools import cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from actlib.activations import Activation
from actlib.errors import UserError

OTHERWISE = "Or ship model.export(FOLDER), which needs TensorFlow alone."
# TensorFlow's element-wise operations, by the name of the same operation in keras.ops.
TWINS = {
    "abs": "Abs", "add": "Add AddV2", "arccos": "Acos", "arccosh": "Acosh", "arcsin": "Asin", "arcsinh": "Asinh",
    "arctan": "Atan", "arctan2": "Atan2", "arctanh": "Atanh", "ceil": "Ceil", "cos": "Cos", "cosh": "Cosh",
    "divide": "Div RealDiv", "divide_no_nan": "DivNoNan", "elu": "Elu", "equal": "Equal", "erf": "Erf", "exp": "Exp",
    "expm1": "Expm1", "floor": "Floor", "floor_divide": "FloorDiv", "greater": "Greater",
    "greater_equal": "GreaterEqual", "isfinite": "IsFinite", "isinf": "IsInf", "isnan": "IsNan", "less": "Less",
    "less_equal": "LessEqual", "log": "Log", "log1p": "Log1p", "logical_and": "LogicalAnd",
    "logical_not": "LogicalNot", "logical_or": "LogicalOr", "maximum": "Maximum", "minimum": "Minimum",
    "mod": "FloorMod", "multiply": "Mul", "negative": "Neg", "not_equal": "NotEqual", "power": "Pow",
    "reciprocal": "Reciprocal", "relu": "Relu", "relu6": "Relu6", "round": "Round Rint", "rsqrt": "Rsqrt",
    "selu": "Selu", "sigmoid": "Sigmoid", "sign": "Sign", "sin": "Sin", "sinh": "Sinh", "softplus": "Softplus",
    "softsign": "Softsign", "sqrt": "Sqrt", "square": "Square", "stop_gradient": "StopGradient", "subtract": "Sub",
    "tan": "Tan", "tanh": "Tanh", "where": "Select SelectV2",
}  # fmt: skip
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{kind: getattr(ops, twin) for twin, kinds in TWINS.items() for kind in kinds.split()},
    "Identity": lambda x: x,
    "Erfc": lambda x: 1 - ops.erf(x),
    "SquaredDifference": lambda x, y: ops.square(ops.subtract(x, y)),
    "AddN": lambda first, *others: sum(others, first),
}


def stock_function(layer: Activation, rank: int) -> str | keras.Model:
    """What to give a Keras layer as `activation=` in place of this one. Learnt parameters become constants."""
    if layer.keras_name:
        return layer.keras_name
    wide = "float64" if layer.compute_dtype == "float64" else "float32"
    x = keras.Input(batch_shape=(None,) * rank, dtype=wide, name="x")
    y = _translated(layer, x)
    if y is x or layer.compute_dtype != wide:
        y = ops.cast(y, layer.compute_dtype)
    return keras.Model(x, y, name=f"{layer.name}_formula")


def _translated(layer: Activation, x: keras.KerasTensor) -> keras.KerasTensor:
    """The operations that the layer traces, applied to x."""
    traced = _traced(layer, len(x.shape), x.dtype)
    axis = layer.channel_axis % len(x.shape) - len(x.shape)

    @cache
    def twin(reference: Any) -> Any:
        """A Keras tensor, or None if the tensor does not depend on x."""
        tensor = reference.deref()
        if tensor is traced.inputs[0]:
            return x if axis == -1 else ops.swapaxes(x, axis, -1)
        operation = tensor.op
        if operation.type == "IdentityN":  # What tf.custom_gradient leaves behind.
            return twin(operation.inputs[tensor.value_index].ref())
        if all(twin(each.ref()) is None for each in operation.inputs):
            return None
        return _apply(layer, operation, [operand(each) for each in operation.inputs])

    def operand(tensor: tf.Tensor) -> Any:
        if (symbolic := twin(tensor.ref())) is not None:
            return symbolic
        constant = traced.prune([], tensor)().numpy()
        return constant if np.ndim(constant) else constant.item()

    if (y := twin(traced.outputs[0].ref())) is None:
        raise UserError(f"{layer.name} does not depend on its input, so there is no function to copy.")
    return y if axis == -1 else ops.swapaxes(y, axis, -1)


def _traced(layer: Activation, rank: int, dtype: str) -> Any:
    theta = [] if layer.theta is None else [np.asarray(layer.theta, dtype)]
    # With axes of length 1, ones_like(x) is a constant that broadcasts to any shape.
    x = tf.TensorSpec([1] * (rank - 1) + [layer.channels or 1], dtype)
    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)  # A tf.function in the formula is then traced as its operations.
    try:
        return tf.compat.v1.wrap_function(lambda x: layer.stock(x, *map(tf.constant, theta)), [x])
    finally:
        tf.config.run_functions_eagerly(was_eager)


def _apply(layer: Activation, operation: tf.Operation, operands: list[Any]) -> keras.KerasTensor:
    if operation.type == "Cast":
        return ops.cast(*operands, operation.get_attr("DstT").name)
    if operation.type == "LeakyRelu":
        return ops.leaky_relu(*operands, operation.get_attr("alpha"))
    if operation.type not in OPERATIONS:
        raise UserError(
            f"The activation {getattr(layer, 'function', type(layer).__name__)} in the layer {layer.name} uses "
            f"TensorFlow's {operation.type}, which to_keras cannot write with keras.ops. "
            f"Write it without that. {OTHERWISE}"
        )
    return OPERATIONS[operation.type](*operands)
