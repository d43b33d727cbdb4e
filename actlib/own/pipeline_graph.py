"""A `tf.data` pipeline as a graph, which another process can run with seeds of its own."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from actlib.training.graphs import GraphDef, NodeDef, nodes

SELECTING = ("SkipDataset", "TakeDataset", "ShardDataset")


def graph_of(dataset: tf.data.Dataset) -> GraphDef | None:
    """None if it is too large to be one, or holds something that a graph cannot."""
    try:
        variant = tf.data.experimental.to_variant(dataset)
        serialised = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1)  # 1: ignore.
    except tf.errors.OpError:
        return None
    graph = GraphDef.FromString(serialised.numpy())
    # A shuffle or a cache names its state in this process. Under a name that nothing has, a copy makes its own.
    for node in graph.node:
        for handle in node.attr["value"].tensor.resource_handle_val if node.op == "Const" else ():
            handle.name = "unshared"
    return graph


def seeded(graph: GraphDef, seed: int) -> GraphDef:
    """A copy whose shuffles and augmentation follow the run's seed, so that rows are paired.

    A shuffle that is drawn once may define a split, and stays as it is.
    """
    copy = GraphDef()
    copy.CopyFrom(graph)
    by_name = {node.name: node for node in copy.node}
    for node in copy.node:
        if _is_shuffle(node) and _reshuffles(node):
            for name in node.input[2:4]:
                by_name[name].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(seed + 1, tf.int64))
    # Operations and layers that were given one seed, to flip an image and its mask, stay alike.
    ranks: dict[Any, int] = {}
    for node in (node for function in copy.library.function for node in function.node_def if "seed2" in node.attr):
        rank = ranks.setdefault(node.attr["seed2"].i or object(), len(ranks))
        node.attr["seed"].i, node.attr["seed2"].i = seed + 1, rank + 1
    for constant in _generator_states(copy):
        rank = ranks.setdefault(tf.make_ndarray(constant)[0], len(ranks))
        constant.CopyFrom(tf.make_tensor_proto([1000 * (seed + 1) + rank, 0], tf.int64))
    return copy


def _generator_states(graph: GraphDef) -> list[Any]:
    """The starting values of the variables in which Keras's random layers keep a seed and a count."""
    inner = {node.op for function in graph.library.function for node in function.node_def}
    if "AssignVariableOp" not in inner or not any(op.startswith("StatelessRandom") for op in inner):
        return []
    by_name = {node.name: node for node in graph.node}
    values = [by_name[node.input[1]].attr["value"].tensor for node in graph.node if node.op == "AssignVariableOp"]
    return [v for v in values if v.dtype == tf.int64.as_datatype_enum and [d.size for d in v.tensor_shape.dim] == [2]]


def rebuilt(graph: GraphDef, spec: Any) -> tf.data.Dataset:
    return tf.data.experimental.from_variant(tf.raw_ops.DatasetFromGraph(graph_def=graph.SerializeToString()), spec)


def splits_by_chance(graph: GraphDef) -> bool:
    """Whether it takes part of a shuffle that a copy would draw differently."""
    by_name = {node.name: node for node in graph.node}

    def upstream(node: NodeDef) -> Iterator[NodeDef]:
        for name in node.input:
            yield (source := by_name[name.partition(":")[0].lstrip("^")])
            yield from upstream(source)

    def is_unrepeatable(node: NodeDef) -> bool:
        seeds = [tf.make_ndarray(by_name[name].attr["value"].tensor) for name in node.input[2:4]]
        return _reshuffles(node) or not any(seeds)

    for node in nodes(graph):
        if node.op in SELECTING and node.name in by_name:
            before = list(upstream(node))
            is_endless = any(source.op == "RepeatDataset" for source in before)  # Then `take` just ends an epoch.
            if not is_endless and any(_is_shuffle(source) and is_unrepeatable(source) for source in before):
                return True
    return False


def _is_shuffle(node: NodeDef) -> bool:
    return node.op in ("ShuffleDataset", "ShuffleDatasetV3")


def _reshuffles(node: NodeDef) -> bool:
    return "reshuffle_each_iteration" not in node.attr or node.attr["reshuffle_each_iteration"].b
