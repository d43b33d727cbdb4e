"""Runs a model on no data, to learn which activations it has and which of them must stay."""

from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.console import first_few
from actlib.errors import UserError
from actlib.training.behaviour import Behaviour, behaviour_of
from actlib.training.sites import ELEMENTWISE_LAYERS, is_recurrent, sites_among
from actlib.training.slots import is_stock
from actlib.training.tracing import MIXING, RECURRENT, Trace

from .roles import ARITHMETIC, OUTPUT, PIECE, Roles

UNBUILT = "not built, and no inputs= given"
REASONS = {Behaviour.MIXING: MIXING, Behaviour.ARITHMETIC: ARITHMETIC}


def survey(model: keras.Model, scout: keras.Model, inputs: Any) -> tuple[Trace, dict[str, str | None]]:
    """A trace of `scout`, and each activation's name with the reason to keep it, if there is one."""
    specs = _input_specs(scout, inputs)
    if specs is None:
        trace = Trace(scout)
        return trace, _reasons_by_order(trace)
    traced: list[tuple[Trace, Any]] = []

    def run(*arguments: Any) -> None:
        with (trace := Trace(scout)).recording():
            traced.append((trace, scout(*arguments, training=False)))

    try:
        if not scout.built:
            scout(*keras.tree.map_structure(lambda spec: keras.KerasTensor(spec.shape, spec.dtype.name), specs))
        graph = tf.function(run, autograph=False).get_concrete_function(*specs).graph
    except Exception as error:
        raise UserError(
            f"swap could not run {model.name} as a graph, as fit does. If it needs other inputs, give a batch as "
            f"inputs=. {type(error).__name__}: {error}"
        ) from error
    used = {variable.handle.ref() for variable in graph.variables}
    if shared := [weight.path for weight in model.weights if weight.value.handle.ref() in used]:
        raise UserError(
            f"A copy of {model.name} would still train the original's {first_few(shared)}, which some code reaches "
            "through a global or another object. Keep that layer as an attribute of the layer that calls it."
        )
    trace, outputs = traced[-1]
    roles = Roles(trace, [leaf for leaf in tf.nest.flatten(outputs, expand_composites=True) if tf.is_tensor(leaf)])
    return trace, {name: roles.reason_to_keep(uses) for name, uses in trace.uses.items()} | trace.unseen()


def _input_specs(model: keras.Model, inputs: Any) -> list[Any] | None:
    """One for each argument of the model's call."""
    if inputs is not None:
        return [keras.tree.map_structure(_spec_of_batch, inputs)]
    if getattr(model, "inputs", None):
        given = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
        return [keras.tree.map_structure(_spec_of_input, given)]
    if config := model.get_build_config():
        shapes = config["shapes_dict"].values() if "shapes_dict" in config else [config["input_shape"]]
        as_spec = partial(tf.TensorSpec, dtype=model.input_dtype)
        return [keras.tree.map_shape_structure(as_spec, shape) for shape in shapes]
    if isinstance(model, keras.Sequential):
        # The layers that come before a ready-made network, such as augmentation, take what that network takes.
        return next((_input_specs(layer, None) for layer in model.layers if getattr(layer, "inputs", None)), None)
    return None


def _spec_of_batch(batch: Any) -> tf.TypeSpec:
    if isinstance(batch, tf.RaggedTensor | tf.SparseTensor):
        return tf.type_spec_from_value(batch)
    # The batch's length is left open, or a Sequential model would be built for that length alone.
    first = tf.constant(np.asarray(batch[:1]))
    return tf.TensorSpec([None, *first.shape[1:]], keras.config.floatx() if first.dtype.is_floating else first.dtype)


def _spec_of_input(tensor: keras.KerasTensor) -> tf.TypeSpec:
    if tensor.ragged:
        return tf.RaggedTensorSpec(tensor.shape, tensor.dtype, ragged_rank=max(1, tensor.shape[1:].count(None)))
    kind = tf.SparseTensorSpec if tensor.sparse else tf.TensorSpec
    return kind(tensor.shape, tensor.dtype)


def _reasons_by_order(trace: Trace) -> dict[str, str | None]:
    """For a Sequential model that cannot be traced because it is not built. A plain chain of layers has no gates."""
    if not isinstance(trace.model, keras.Sequential):
        raise UserError(
            f"swap cannot see what {trace.model.name} does before it is built. Call it once, or give a batch of its "
            "inputs as inputs=. If it has no call method, swap the models that it holds."
        )
    reasons: dict[str, str | None] = {}
    for index, part in enumerate(trace.parts[1:], 1):
        if any(part.name.startswith(f"{name}/") for name, reason in reasons.items() if reason == UNBUILT):
            continue
        if is_recurrent(part.operation):
            reasons[part.name] = RECURRENT
        elif not is_stock(part.operation) and not isinstance(part.operation, keras.layers.Lambda):
            reasons[part.name] = UNBUILT
        elif site := next(sites_among([part]), None):
            is_known = isinstance(site.function, ELEMENTWISE_LAYERS)
            behaviour = Behaviour.USUAL if is_known else behaviour_of(site.function, tf.zeros([2, 2]))
            if behaviour is Behaviour.NONE or (behaviour is Behaviour.MIXING and not site.declared):
                continue
            if not any(_will_learn(later.operation) for later in trace.parts[index + 1 :]):
                reasons[site.name] = OUTPUT
            else:
                reasons[site.name] = (
                    None if site.declared and behaviour is Behaviour.ARITHMETIC else REASONS.get(behaviour)
                )
                last = trace.parts[index - 1].name
                follows_a_curve = not site.slot and reasons.get(last, MIXING) in (None, PIECE, ARITHMETIC)
                if follows_a_curve and behaviour is not Behaviour.MIXING:
                    reasons |= {name: reasons[name] or PIECE for name in (last, site.name)}
    return reasons


def _will_learn(layer: keras.Layer) -> bool:
    """Before it is built, only its initialisers show that a layer will have weights."""
    return is_recurrent(layer) or any(hasattr(layer, f"{weight}_initializer") for weight in ("kernel", "depthwise"))
