"""Records each use of an activation while a model is traced into a graph."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from typing import Any

import keras
import tensorflow as tf

from actlib import internals

from .behaviour import Behaviour, behaviour_of
from .dataflow import MATRIX_PRODUCTS, Dataflow, may_be_activation, upstream
from .sites import ELEMENTWISE_LAYERS, Part, Site, below, is_recurrent, parts, runs_keras_code, sites_among
from .slots import Slot, follow, is_stock, with_item

MIXING = "not element-wise"
RECURRENT = "recurrent layer"
UNCALLED = "not called in inference"


@dataclass(frozen=True, eq=False)
class Use:
    """One application of an activation. It has no `site` if it is written into a layer's code."""

    name: str
    part: Part
    site: Site | None
    x: tf.Tensor
    y: tf.Tensor
    axis: int
    """The axis of the units."""
    mask: tf.Tensor | None
    is_elementwise: bool = True
    behaviour: Callable[[], Behaviour] = lambda: Behaviour.USUAL
    has_arguments: bool = False


@dataclass(eq=False)
class _Call:
    """One call of a part, and the stretch of its graph's operations that the call made."""

    part: Part
    graph: tf.Graph
    inputs: list[tf.Tensor]
    start: int
    end: int = 0
    outputs: list[tf.Tensor] = field(default_factory=list)


class Trace:
    """What a model did inside `with Trace(model).recording()`, which must stand in a `tf.function`."""

    def __init__(self, model: keras.Layer) -> None:
        self.model, self.parts = model, parts(model)
        self.sites = list(sites_among(self.parts))
        self.uses: dict[str, list[Use]] = defaultdict(list)
        """By the activation's name, in the order of first use."""
        self._found: list[Use] = []
        self._reached: set[Site] = set()
        self._calls: list[_Call] = []
        self._open: list[_Call] = []
        self._enclosing: dict[tf.Graph, _Call] = {}
        self._returned_to: dict[Any, _Call] = {}
        self._axes: dict[Any, int] = {}
        self._flows: dict[tf.Graph, Dataflow] = {}
        self._behaviours: dict[Site, Callable[[], Behaviour]] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Nothing that is assigned to a Keras variable in this block lasts."""
        self.graph = tf.compat.v1.get_default_graph()
        # In a stateless scope, Keras regularises only the weights that the scope was given.
        regularised = [(weight, weight) for weight in self.model.weights if weight.regularizer]
        with ExitStack() as stack:
            stack.enter_context(keras.StatelessScope(regularised, collect_losses=True))
            for site in self.sites:
                stack.enter_context(_wrapped(site.part.operation, site.slot or ("call",), partial(self._tap, site)))
            for part in self.parts:
                stack.enter_context(_wrapped(part.operation, ("call",), partial(self._watch, part)))
            yield
        for use in (*self._found, *self._written_in_code()):
            self.uses[use.name].append(use)

    def unseen(self) -> dict[str, str]:
        """The reason, by name, for each activation that the model has and the trace could not follow."""
        reasons = {part.name: RECURRENT for part in self.parts if is_recurrent(part.operation)}
        for site in self.sites:
            if site not in self._reached and _is_due(site):
                # Attention layers hold a Softmax, but may leave it to a fused kernel.
                reasons[site.name] = MIXING if isinstance(site.function, keras.layers.Softmax) else UNCALLED
        return reasons

    def flow(self, graph: tf.Graph) -> Dataflow:
        if graph not in self._flows:
            given = [tensor for call in self._calls if call.graph is graph for tensor in call.inputs]
            if graph is not self.graph:
                given += [tensor for tensor in graph.inputs if tensor.dtype.is_floating]
            self._flows[graph] = Dataflow(graph, given)
        return self._flows[graph]

    def exits(self, tensor: tf.Tensor) -> list[tf.Tensor]:
        """Where a tensor that nothing reads comes out, if it is the result of a loop's body or an inner function."""
        call = self._returned_to.get(tensor.ref()) or self._enclosing.get(tensor.graph)
        return call.outputs if call else []

    def is_inner(self, use: Use) -> bool:
        """Whether the use stands in a loop's body or an inner function, whose values cannot be taken out."""
        # `tf.vectorized_map` leaves its body in the outer graph, as a template under this name.
        return use.x.graph is not self.graph or "loop_body/" in use.x.name

    def _watch(self, part: Part, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        graph = self._enter_graph()
        call = _Call(part, graph, _tensors(args or kwargs), graph.version)
        self._calls.append(call)
        self._open.append(call)
        try:
            result = function(*args, **kwargs)
        finally:
            self._open.pop()
        call.end, call.outputs = graph.version, _tensors(result)
        if self._open:
            self._returned_to |= {tensor.ref(): self._open[-1] for tensor in call.outputs}
        if axis := _declared_axis(part.operation):
            self._axes |= {tensor.ref(): axis for tensor in call.outputs}
        return result

    def _tap(self, site: Site, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._reached.add(site)
        self._enter_graph()
        leaves = keras.tree.flatten((args, {key: value for key, value in kwargs.items() if key != "mask"}))
        given = [leaf for leaf in leaves if isinstance(leaf, tf.Tensor | tf.RaggedTensor)]
        if len(given) != 1 or not given[0].dtype.is_floating or not given[0].shape.rank:
            return function(*args, **kwargs)

        def apply(tensor: Any) -> Any:
            values, named = keras.tree.map_structure(lambda leaf: tensor if leaf is given[0] else leaf, (args, kwargs))
            return function(*values, **named)

        # The gradient at a copy is that of this use alone, whatever else reads the tensor.
        mask, before = internals.mask_of(given[0]), len(self._found)
        copy = internals.with_mask(tf.identity(given[0]), mask)
        result = apply(copy)
        if not isinstance(result, tf.Tensor | tf.RaggedTensor) or not result.dtype.is_floating:
            return result
        x, y = _tensors((copy, result))
        axis = self._axis(x, site.part if site.slot else None)
        measure = self._behaviours.setdefault(site, cache(partial(behaviour_of, apply, x, axis)))
        if isinstance(site.function, ELEMENTWISE_LAYERS):
            is_elementwise = True
        elif site.declared and measure() is not Behaviour.NONE:
            is_elementwise = measure() is not Behaviour.MIXING
        elif not site.declared and may_be_activation(x, y) and measure() not in (Behaviour.NONE, Behaviour.MIXING):
            is_elementwise = True
        else:
            return result
        if inner := self._found[before:]:
            # A layer that only applies the activation that it holds is not a second one.
            if any(use.x.op.inputs[0] is x and use.y is y for use in inner):
                return result
            if is_elementwise:
                del self._found[before:]
        extras = len(args) + len(kwargs.keys() - ({"training", "mask"} if not site.slot else set())) > 1
        mask = self._mask(x, self._open[-1] if self._open else None)
        self._found.append(Use(site.name, site.part, site, x, y, axis, mask, is_elementwise, measure, extras))
        return result

    def _enter_graph(self) -> tf.Graph:
        graph = tf.compat.v1.get_default_graph()
        if self._open and self._open[-1].graph is not graph:
            self._enclosing.setdefault(graph, self._open[-1])
        return graph

    def _written_in_code(self) -> Iterator[Use]:
        for call, ops in self._own_operations().items():
            counts: Counter[str] = Counter()
            for label, x, y, is_elementwise in self.flow(ops[0].graph).formulas(ops):
                counts[label] += 1
                name = below(call.part.name, label + (f"_{counts[label]}" if counts[label] > 1 else ""))
                name = name if isinstance(call.part.operation, keras.Layer) else call.part.name
                yield Use(name, call.part, None, x, y, self._axis(x), self._mask(x, call), is_elementwise)

    def _own_operations(self) -> dict[_Call, list[tf.Operation]]:
        """The operations that users' code made itself, not through a layer or a function that it holds."""
        own: dict[_Call, list[tf.Operation]] = defaultdict(list)
        if not any(_is_users_code(call.part.operation) for call in self._calls):
            return own
        tapped = {(tensor.graph, tensor.op.name) for use in self._found for tensor in upstream(use.y, until=use.x)}
        for graph in (self.graph, *self._enclosing):
            ops = graph.get_operations()
            outer = self._enclosing.get(graph)
            owners = [outer and _Call(outer.part, graph, [], 0)] * len(ops)
            for call in self._calls:
                if call.graph is graph and call.end:
                    owners[call.start : call.end] = [call] * (call.end - call.start)
            for op, owner in zip(ops, owners, strict=False):
                template = op.name.partition("/pfor/")[0]  # What `tf.vectorized_map` made this operation from.
                if owner and (graph, template) not in tapped and _is_users_code(owner.part.operation):
                    own[owner].append(op)
        return own

    def _axis(self, x: tf.Tensor, holder: Part | None = None) -> int:
        """The axis of the units, as the nearest layer before `x` that has a `data_format` laid them out."""
        if holder and (axis := _declared_axis(holder.operation)):
            return axis
        order = list(range(x.shape.rank or 0))
        while len(order) > 2 and x.op.type not in MATRIX_PRODUCTS:
            if x.ref() in self._axes:
                return order.index(self._axes[x.ref()] % len(order))
            if x.op.type == "Transpose" and (permutation := tf.get_static_value(x.op.inputs[1])) is not None:
                order, x = [int(permutation[index]) for index in order], x.op.inputs[0]
            elif alike := [t for t in x.op.inputs if t.shape.rank == len(order) and t.shape[1:] == x.shape[1:]]:
                x = alike[0]
            else:
                break
        return -1

    def _mask(self, x: tf.Tensor, call: _Call | None) -> tf.Tensor | None:
        masks = [internals.mask_of(x)]
        if call and call.inputs and getattr(call.part.operation, "supports_masking", False):
            masks.append(internals.mask_of(call.inputs[0]))
        for mask in masks:
            if mask is None or not tf.is_symbolic_tensor(mask) or mask.graph is not x.graph:
                continue
            if mask.shape.rank < x.shape.rank and mask.shape.is_compatible_with(x.shape[: mask.shape.rank]):
                return mask
        return None


@contextmanager
def _wrapped(holder: Any, slot: Slot, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Has `wrapper(function, ...)` stand in for the function in a slot, wherever a graph is being traced."""
    function, name = follow(holder, slot), slot[0]

    @wraps(function, updated=())
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs) if tf.executing_eagerly() else wrapper(function, *args, **kwargs)

    # Through the instance's dict, because assigning to a built layer sets off Keras's tracking.
    held = vars(holder)
    before = {name: held[name]} if name in held else {}
    held[name] = with_item(getattr(holder, name), slot[1:], wrapped)
    try:
        yield
    finally:
        held.update(before) if before else held.pop(name)


def _tensors(structure: Any) -> list[tf.Tensor]:
    leaves = [leaf.flat_values if isinstance(leaf, tf.RaggedTensor) else leaf for leaf in keras.tree.flatten(structure)]
    return [leaf for leaf in leaves if tf.is_symbolic_tensor(leaf)]


def _declared_axis(layer: Any) -> int | None:
    return {"channels_first": 1, "channels_last": -1}.get(getattr(layer, "data_format", None) or "")


def _is_users_code(operation: Any) -> bool:
    return not (is_stock(operation) or runs_keras_code(operation) or is_recurrent(operation))


def _is_due(site: Site) -> bool:
    """Whether a site should have been called. A user's block may hold a function only for its config."""
    return site.declared and (not site.slot or not _is_users_code(site.part.operation))
