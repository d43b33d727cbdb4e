"""Tells a model's hidden activations from its output activations and its gates, by what comes after each."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import keras

from actlib.training.sites import Site, is_recurrent, site_of

GATE_FUNCTIONS = ("sigmoid", "hard_sigmoid", "Sigmoid")
PRODUCTS = ("Multiply", "Dot", "Matmul", "Einsum", "Lambda")
RESHAPES = ("Reshape", "Flatten", "Identity", "Squeeze", "Permute", "Concatenate", "Rescaling")


def is_graph(layer: Any) -> bool:
    """Whether it is a Sequential or Functional model, whose wiring can be read."""
    return isinstance(layer, keras.Sequential) or (isinstance(layer, keras.Model) and isinstance(layer, keras.Function))


def inner(layer: Any) -> Any:
    return layer.layer if isinstance(layer, keras.layers.TimeDistributed) else layer


class Wiring:
    """A model as one flat graph, nested models included. A vertex is a tensor in one call of its model."""

    def __init__(self, model: keras.Model) -> None:
        self.edges: dict[Hashable, list[tuple[Any, int, Hashable]]] = defaultdict(list)
        """From a vertex: the operation that reads it, how many tensors that reads, and a vertex that it writes."""
        self.written: dict[int, list[Hashable]] = defaultdict(list)
        self.outputs = set(self._connect(model, [object() for _ in getattr(model, "inputs", [None])]))

    def reason_to_keep(self, site: Site) -> str | None:
        vertices = self.written[id(site.layer)]
        bounded = site.label in GATE_FUNCTIONS or getattr(site.function, "max_value", None) is not None
        if any(self._is_output(vertex) or not any(map(_learns, self._after(vertex, set()))) for vertex in vertices):
            return "output"
        return "gate" if bounded and any(map(self._only_multiplies, vertices)) else None

    def _connect(self, operation: Any, inputs: list[Hashable], count: int = 1) -> list[Hashable]:
        operation = inner(operation)
        if isinstance(operation, keras.Sequential):
            for layer in operation.layers:
                inputs = self._connect(layer, inputs)
            return inputs
        if is_graph(operation):
            vertices = dict(zip(map(id, operation.inputs), inputs, strict=False))
            for _, nodes in sorted(operation._nodes_by_depth.items(), reverse=True):
                for node in (node for node in nodes if node.input_tensors):
                    read = [vertices.setdefault(id(tensor), object()) for tensor in node.input_tensors]
                    vertices.update(
                        zip(map(id, node.outputs), self._connect(node.operation, read, len(node.outputs)), strict=False)
                    )
            return [vertices[id(tensor)] for tensor in operation.outputs]
        outputs: list[Hashable] = [object() for _ in range(count)]
        for vertex in inputs:
            self.edges[vertex] += [(operation, len(inputs), output) for output in outputs]
        self.written[id(operation)] += outputs
        return outputs

    def _after(self, vertex: Hashable, seen: set[Hashable]) -> Iterator[Any]:
        for operation, _, output in self.edges[vertex]:
            if output not in seen:
                seen.add(output)
                yield operation
                yield from self._after(output, seen)

    def _is_output(self, vertex: Hashable) -> bool:
        onward = (output for operation, _, output in self.edges[vertex] if type(operation).__name__ in RESHAPES)
        return vertex in self.outputs or any(map(self._is_output, onward))

    def _only_multiplies(self, vertex: Hashable) -> bool:
        """Whether every path meets a product of two tensors before it meets a weight."""
        return bool(self.edges[vertex]) and all(
            (reads > 1 and type(operation).__name__ in PRODUCTS)
            or (not _learns(operation) and self._only_multiplies(output))
            for operation, reads, output in self.edges[vertex]
        )


def _learns(operation: Any) -> bool:
    # By kind too, since a model that is not built has no weights yet.
    sized = any(hasattr(operation, size) for size in ("units", "filters")) or is_recurrent(operation)
    is_activation = isinstance(operation, keras.Layer) and (site := site_of(operation)) and not site.inline
    return sized or (bool(getattr(operation, "weights", None)) and not is_activation)
