"""`actlib.swap`: the same model with other hidden activations."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import keras
import numpy as np

from actlib.activations import get
from actlib.console import first_few, say
from actlib.errors import UserError, unknown
from actlib.internals.copying import Copier
from actlib.training.sites import Part, Site, parts
from actlib.training.tracing import Use

from .replacing import Swapped, replace
from .survey import survey

ASKED = "as asked"


def swap(
    model: keras.Model,
    activation: str | Callable[..., keras.Layer],
    *,
    keep: Iterable[str] = (),
    inputs: Any = None,
    verbose: bool = True,
    **options: Any,
) -> keras.Model:
    """An uncompiled copy of a model, with its weights, whose hidden activations are `activation`.

    Output activations, gates and recurrent layers stay. docs/swap.md has the rules.

    Args:
        model: a Sequential, Functional or subclassed model. It is not changed.
        activation: a name such as "gelu" or "isrlu(alpha=2)", or a function that makes a new layer at each call, such
            as the `activation` that `compare` gives to `build`.
        keep: names of layers whose activations stay, with those of all the layers inside them.
        inputs: a batch of inputs, for a model that does not know their shapes. The values are not used.
        verbose: whether to print what was changed, and what was kept and why.
        options: for the new layers.
    """
    if not isinstance(model, keras.Layer):
        raise UserError(f"swap needs a Keras model, but got {type(model).__name__}.")
    make, title = _maker(activation, options)
    # Tracing can build layers and fill the caches of `tf.function`s, so it is done on a copy that is then dropped.
    scout = Copier()(model)
    trace, reasons = survey(model, scout, inputs)
    asked = _asked_for(trace.parts, [keep] if isinstance(keep, str) else list(keep))
    sites = {site.name: site for site in trace.sites if site.name not in trace.uses}
    sites |= {name: uses[0].site for name, uses in trace.uses.items() if uses[0].site}

    copy = Copier()(scout if model.built or inputs is not None else model)
    report: dict[str, list[str]] = defaultdict(list, {f"Changed to {title}": []})
    for name, reason in reasons.items():
        site = sites.get(name)
        reason = reason or (ASKED if site and site.part in asked else None)
        if site and not reason:
            replace(copy, site.part.path, site.slot, _new_layer(make, site, trace.uses.get(name, [])))
        report[f"Kept, {reason}" if reason else f"Changed to {title}"].append(
            f"{name} ({site.label})" if site else name
        )
    _warn_if_saving_broke(model, copy)
    if verbose:
        lines = (
            f"{what} ({len(names)}): {', '.join(names) if what.startswith('Kept') else first_few(names)}"
            for what, names in report.items()
        )
        say("\n".join(lines))
    return copy


def _maker(activation: Any, options: dict[str, Any]) -> tuple[Callable[[], keras.Layer], str]:
    if isinstance(activation, str):
        get(activation, **options)
        return partial(get, activation, **options), activation
    advice = "swap needs an activation's name, or a function that makes a new layer at each call"
    if isinstance(activation, keras.Layer) or not callable(activation):
        raise UserError(f"{advice}, but got {type(activation).__name__}.")

    def make() -> keras.Layer:
        try:
            layer = activation(**options)
        except TypeError as error:
            raise UserError(f"{advice}. A function of a tensor gets a name from actlib.register. ({error})") from error
        if not isinstance(layer, keras.Layer):
            raise UserError(f"{advice}, but this one made {type(layer).__name__}.")
        return layer

    return make, getattr(activation, "name", None) or getattr(activation, "__name__", "the given activation")


def _asked_for(found: list[Part], names: list[str]) -> set[Part]:
    inside = set()
    for name in names:
        named = [part for part in found if name in (part.name, part.operation.name)]
        if not named:
            raise unknown("layer to keep:", str(name), [part.name for part in found if part.name])
        inside |= {id(inner.operation) for part in named for inner in parts(part.operation)}
    return {part for part in found if id(part.operation) in inside}


def _new_layer(make: Callable[[], keras.Layer], site: Site, uses: list[Use]) -> keras.Layer:
    """The new activation, built, and with the settings of what it replaces."""
    layer, old = make(), site.part.operation
    if isinstance(old, keras.Layer):
        # By name, since a quantised layer's policy is for its own weights.
        policy = old.dtype_policy.name.rpartition("_from_")[2]
        layer.dtype_policy = policy
    else:
        dtype = uses[0].x.dtype
        layer.dtype_policy = f"mixed_{dtype.name}" if dtype.size == 2 else dtype.name
    if uses:
        layer = _built(layer, site, uses)
    layer.name = f"{old.name}_{'_'.join(map(str, site.slot))}" if site.slot else old.name
    layer.trainable = getattr(old, "trainable", True) and layer.trainable
    if not site.slot:
        layer.activity_regularizer = getattr(old, "activity_regularizer", None)
    return layer


def _built(layer: keras.Layer, site: Site, uses: list[Use]) -> keras.Layer:
    shape, axis = [None, *uses[0].x.shape[1:]], uses[0].axis % uses[0].x.shape.rank
    order = [*range(axis), *range(axis + 1, len(shape)), axis]
    if not layer.built:
        layer.build(tuple(shape[index] for index in order))
    if not getattr(layer, "channels", None):
        return layer
    if len(widths := {use.x.shape[use.axis] for use in uses}) > 1:
        raise UserError(
            f"{site.name} is used on {' and on '.join(map(str, sorted(widths)))} channels, so it cannot learn a shape "
            f"for each channel. Give each use its own layer, or add {site.part.name or site.part.operation.name!r} to "
            "keep=."
        )
    if axis == len(shape) - 1:
        return layer
    # Our activations learn along the last axis.
    there, back = (
        keras.layers.Permute(axes[1:], dtype=layer.dtype_policy) for axes in (order, np.argsort(order).tolist())
    )
    given = keras.Input(
        [size if index == axis else None for index, size in enumerate(shape)][1:], dtype=layer.compute_dtype
    )
    chain = keras.Sequential([given, there, layer, back])
    chain.dtype_policy = layer.dtype_policy
    return chain


def _warn_if_saving_broke(model: keras.Model, copy: keras.Model) -> None:
    originals = {part.path: part.operation for part in parts(model)}
    for part in parts(copy):
        is_changed = isinstance(part.operation, Swapped) and part.path in originals
        if is_changed and (error := _config_error(part.operation)) and not _config_error(originals[part.path]):
            warnings.warn(
                f"The swapped model cannot be saved whole, because the config of {part.operation.name} does not work "
                f"with its new activation ({error}). Use save_weights, and swap again before load_weights.",
                stacklevel=3,
            )


def _config_error(block: keras.Layer) -> str | None:
    classes = [getattr(part.operation, "block_class", type(part.operation)) for part in parts(block)]
    # By registered name, since a user's class may be called as one of ours is.
    known = {keras.saving.get_registered_name(kind): kind for kind in classes}
    try:
        with keras.saving.custom_object_scope(known), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            keras.saving.deserialize_keras_object(_unbuilt_config(block), safe_mode=False)
    except Exception as error:  # It runs the user's own `get_config` and `__init__`.
        return f"{type(error).__name__}: {str(error).strip().splitlines()[-1]}"
    return None


def _unbuilt_config(block: keras.Layer) -> dict[str, Any]:
    return keras.saving.serialize_keras_object(block) | {"build_config": None, "compile_config": None}
