"""Tells a model's hidden activations from its outputs, gates and pieces of formulas, by what comes after each."""

from collections.abc import Callable, Iterator

import keras
import tensorflow as tf

from actlib.training.behaviour import Behaviour
from actlib.training.dataflow import CURVES, MATRIX_PRODUCTS, SHAPE_READERS, guarded_operand, nearest_weight
from actlib.training.tracing import MIXING, Trace, Use

OUTPUT = "output"
GATE = "gate"
IN_CODE = "written into a layer's code"
ARITHMETIC = "arithmetic"
PIECE = "part of a formula"
GUARD = "guards a division, root or logarithm"
HAS_ARGUMENTS = "called with other arguments"

REARRANGEMENTS = {"Identity", "Cast", "Reshape", "Squeeze", "ExpandDims", "Transpose", "ConcatV2", "Pack"}
SCALINGS = {"Mul", "RealDiv", "AddV2", "Sub"}
BENDS = {*CURVES, "Square", "Pow"}
KEEP_SIGN = {"Mul", "Tile", "BroadcastTo"}

type Step = tuple[tf.Operation | None, tf.Tensor]
"""An operation and a tensor that it makes. There is none for a step across an activation, or out of a loop."""


class Roles:
    def __init__(self, trace: Trace, outputs: list[tf.Tensor]) -> None:
        self.trace = trace
        self.outputs = {tensor.ref() for tensor in outputs}
        # An activation is crossed in one step, so that its own learnt parameters do not count as weights.
        self.across = {
            use.x.ref(): use.y for uses in trace.uses.values() for use in uses if use.site and use.is_elementwise
        }
        elementwise = [use for uses in trace.uses.values() for use in uses if use.is_elementwise]
        self.roots = self._roots(elementwise)
        self.chained = {tensor.ref() for use in elementwise for tensor in self._chain(use.y)}

    def reason_to_keep(self, uses: list[Use]) -> str | None:
        """For one activation. It is changed only if all its uses are hidden ones."""
        first = uses[0]
        if any(self._is_output(use.y) for use in uses):
            return OUTPUT
        if not first.is_elementwise:
            return MIXING
        if not first.site:
            return IN_CODE
        if not first.site.declared and any(map(self._is_arithmetic, uses)):
            return ARITHMETIC
        if any(use.y.ref() in self.chained or self._meets_its_input(use) for use in uses):
            return PIECE
        if any(self._guards(use.y) for use in uses):
            return GUARD
        if any(self._only_multiplies(use.y) and use.behaviour() is Behaviour.SWITCH for use in uses):
            return GATE
        # The arguments of an operation in a graph, such as a slope, go with the operation.
        if isinstance(first.part.operation, keras.Layer) and any(use.has_arguments for use in uses):
            return HAS_ARGUMENTS
        return None

    def _is_arithmetic(self, use: Use) -> bool:
        """A function of the raw inputs, such as a clip, prepares the data."""
        is_raw = use.x.graph is self.trace.graph and nearest_weight(use.x) is None
        return is_raw or use.behaviour() is Behaviour.ARITHMETIC

    def _is_output(self, y: tf.Tensor) -> bool:
        if not any(self._learns(op) for op, _ in self._after(y)):
            return True
        reached = (tensor for op, tensor in self._after(y, self._rearranges) if self._rearranges(op))
        return y.ref() in self.outputs or any(tensor.ref() in self.outputs for tensor in reached)

    def _roots(self, uses: list[Use]) -> dict[object, object]:
        """For each tensor that is an element-wise function of one other alone, the earliest such other."""
        inputs = {use.y.ref(): use.x for use in uses if use.site}
        roots: dict[object, object] = {}
        for graph in {use.x.graph for use in uses}:
            flow = self.trace.flow(graph)
            for op in graph.get_operations():
                varying = [t for t in op.inputs if flow.is_data(t) or t.ref() in roots] if flow.is_pointwise(op) else []
                for made in op.outputs:
                    sources = [inputs[made.ref()]] if made.ref() in inputs else varying
                    if len(found := {roots.get(source.ref(), source.ref()) for source in sources}) == 1:
                        roots[made.ref()] = found.pop()
        return roots

    def _root(self, tensor: tf.Tensor) -> object:
        return self.roots.get(tensor.ref(), tensor.ref())

    def _chain(self, y: tf.Tensor) -> list[tf.Tensor]:
        """`y` and the results of the curves that it feeds, if it goes nowhere else, as in tanh(softplus(x))."""

        def is_straight(op: tf.Operation | None) -> bool:
            return op is not None and op.type not in BENDS and self._root(op.outputs[0]) == self._root(y)

        ends = [tensor for op, tensor in self._after(y, is_straight) if not is_straight(op)]
        return [y, *ends] if ends and all(self._root(end) == self._root(y) for end in ends) else []

    def _meets_its_input(self, use: Use) -> bool:
        """Whether the output is combined with the input, as in x * tanh(x). A residual branch has weights between."""
        root = self._root(use.x)

        def stays(op: tf.Operation | None) -> bool:
            return op is None or op.type == "Mul" or self._root(op.outputs[0]) == root

        steps = list(self._after(use.y, stays))
        own = {use.y.ref(), *(tensor.ref() for _, tensor in steps)}
        waiting = [t for op, _ in steps if op and self.trace.flow(op.graph).is_pointwise(op) for t in op.inputs]
        while waiting:
            if (operand := waiting.pop()).ref() in own:
                continue
            if self._root(operand) == root:
                return True
            own.add(operand.ref())
            if operand.op.type == "Mul":  # The factors of a gated unit can come in any order.
                waiting += operand.op.inputs
        return False

    def _guards(self, y: tf.Tensor) -> bool:
        """Whether `y`, perhaps rescaled, is used where another function's 0 or negative values would give NaN."""

        def passes(op: tf.Operation | None) -> bool:
            return op is not None and (op.type in KEEP_SIGN or self._rearranges(op)) and not self._learns(op)

        steps = list(self._after(y, passes))
        reached = {y.ref(), *(tensor.ref() for op, tensor in steps if passes(op))}
        operands = (guarded_operand(op) for op, _ in steps if op)
        return any(operand is not None and operand.ref() in reached for operand in operands)

    def _only_multiplies(self, y: tf.Tensor) -> bool:
        """Whether every path from `y` meets a product with other data before it meets a weight or an output."""
        descendants: set[object] = set()

        def is_product(op: tf.Operation | None) -> bool:
            if op is None or op.type not in {"Mul", *MATRIX_PRODUCTS} or len(factors := self._data(op)) < 2:
                return False
            if not descendants:
                descendants.update([y.ref()], (tensor.ref() for _, tensor in self._after(y)))
            return any(factor.ref() not in descendants for factor in factors)

        return not any(
            self._learns(op) or (tensor.ref() in self.outputs and not is_product(op))
            for op, tensor in self._after(y, lambda op: not is_product(op))
        )

    def _rearranges(self, op: tf.Operation | None) -> bool:
        if op is None or self._learns(op):
            return False
        return op.type in REARRANGEMENTS or (op.type in SCALINGS and len(self._data(op)) == 1)

    def _data(self, op: tf.Operation) -> list[tf.Tensor]:
        return [tensor for tensor in op.inputs if self.trace.flow(op.graph).is_data(tensor)]

    def _learns(self, op: tf.Operation | None) -> bool:
        return op is not None and self.trace.flow(op.graph).learns(op)

    def _after(
        self, start: tf.Tensor, passes: Callable[[tf.Operation | None], bool] = lambda _: True
    ) -> Iterator[Step]:
        waiting, seen = [start], set()
        while waiting:
            for op, tensor in self._steps(waiting.pop()):
                yield op, tensor
                if tensor.ref() not in seen and passes(op):
                    seen.add(tensor.ref())
                    waiting.append(tensor)

    def _steps(self, tensor: tf.Tensor) -> list[Step]:
        if tensor.ref() in self.across:
            return [(None, self.across[tensor.ref()])]
        readers = [op for op in tensor.consumers() if op.type not in SHAPE_READERS]
        steps: list[Step] = [(op, made) for op in readers for made in op.outputs if made.dtype != tf.bool]
        if not readers:
            steps += [(None, made) for made in self.trace.exits(tensor)]
        return steps
