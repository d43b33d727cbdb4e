"""Reads a traced graph: which operations it has, and a fingerprint of what it computes."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from actlib.storage import fingerprint

GraphDef: TypeAlias = tf.compat.v1.GraphDef  # noqa: UP040  # It is called, and a `type` cannot be.
type NodeDef = tf.compat.v1.NodeDef

PYTHON_OPERATIONS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
# They hold names and counters of the process, and change no result.
INCIDENTAL_ATTRIBUTES = ("shared_name", "metadata", "config_proto", "executor_type", "token")


def nodes(graph: GraphDef) -> Iterator[NodeDef]:
    """Those inside the graph's functions too."""
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def runs_python(graph: GraphDef) -> bool:
    return any(node.op in PYTHON_OPERATIONS for node in nodes(graph))


def has_hidden_state(graph: GraphDef) -> bool:
    """Whether it keeps state outside variables, as Python code and `tf.random.normal` do."""
    return runs_python(graph) or any("seed2" in node.attr for node in nodes(graph))


def graph_fingerprint(graph: GraphDef) -> str:
    """From the operations, their constants and their wiring. Names play no part."""
    functions = {function.signature.name: function for function in graph.library.function}
    known: dict[str, str] = {}

    def of_function(name: str) -> str:
        if name not in known:
            function, signature = functions[name], functions[name].signature
            results = [function.ret[output.name] for output in signature.output_arg]
            known[name] = of_nodes([given.name for given in signature.input_arg], function.node_def, results)
        return known[name]

    def of_nodes(arguments: list[str], body: Sequence[NodeDef], results: list[str]) -> str:
        places = {name: place for place, name in enumerate([*arguments, *(node.name for node in body)])}

        def sources(names: Sequence[str]) -> bytes:
            wires = [name.partition(":") for name in names if not name.startswith("^")]
            return repr([(places[node], output) for node, _, output in wires]).encode()

        digest = hashlib.sha256(sources(results))
        for node in body:
            digest.update(node.op.encode() + sources(node.input))
            for key in sorted(key for key in node.attr if key[0] != "_" and key not in INCIDENTAL_ATTRIBUTES):
                value = node.attr[key]
                called = [value.func] if value.HasField("func") else value.list.func
                digest.update(key.encode() + "".join(of_function(function.name) for function in called).encode())
                digest.update(b"" if called else value.SerializeToString(deterministic=True))
        return digest.hexdigest()[:16]

    return of_nodes([], graph.node, [])


def function_fingerprint(function: Any, variables: Sequence[tf.Variable]) -> str | None:
    """Of a concrete function and all that it has captured, but for the values of `variables`. None if unknowable."""
    graph = function.graph.as_graph_def()
    places = {id(variable.handle): place for place, variable in enumerate(variables)}
    others = {id(variable.handle): variable for variable in function.variables}
    captured: list[Any] = []
    for tensor in function.captured_inputs:
        if id(tensor) in places:
            captured.append(places[id(tensor)])
        elif tensor.dtype not in (tf.resource, tf.variant) or id(tensor) in others:
            captured.append(np.asarray(others.get(id(tensor), tensor).numpy()))
        elif table := _lookup_table(tensor):
            captured += table
        else:
            return None
    return None if runs_python(graph) else fingerprint(graph_fingerprint(graph), *captured)


def _lookup_table(handle: tf.Tensor) -> list[np.ndarray] | None:
    """The sorted keys and values, if the handle is a table's. It does not tell their types, so those are tried."""
    for key, value in product([tf.int64, tf.string, tf.int32], [tf.int64, tf.string, tf.int32, tf.float32]):
        with suppress(tf.errors.OpError):
            keys, values = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=key, Tvalues=value)
            order = np.argsort(keys.numpy())
            return [keys.numpy()[order], values.numpy()[order]]
    return None
