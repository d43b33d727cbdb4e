"""`actlib.swap`: the same model with other hidden activations."""

from collections import defaultdict
from typing import Any

import keras

from actlib.activations import get
from actlib.console import first_few, say
from actlib.errors import UserError
from actlib.training.sites import is_recurrent, site_of, sites

from .roles import Wiring, inner, is_graph


def swap(model: keras.Model, activation: str, *, verbose: bool = True, **options: Any) -> keras.Model:
    """A copy of a Sequential or Functional model, with its weights, whose hidden activations are `activation`.

    Output activations stay, and so do gates: a bounded activation that only multiplies other values, as in
    squeeze-and-excite, and all that is inside a recurrent layer. `options` go to the new layers. What was changed and
    what was kept is printed unless `verbose` is off. The copy is not compiled.
    """
    if not is_graph(model):
        raise UserError(
            f"swap needs a Sequential or Functional model, but got {type(model).__name__}. "
            "In a subclassed model, use actlib.get(name) where it makes its activations."
        )
    get(activation, **options)
    swapper = _Swapper(Wiring(model), activation, options)
    copy = swapper.copy(model)
    for old, new in swapper.pairs:
        for source, target in zip(_own_weights(old), _own_weights(new), strict=True):
            target.assign(source)
    if verbose:
        say("\n".join(f"{what} ({len(names)}): {first_few(names)}" for what, names in swapper.log.items()))
    return copy


class _Swapper:
    def __init__(self, wiring: Wiring, activation: str, options: dict[str, Any]) -> None:
        self.wiring, self.activation, self.options = wiring, activation, options
        self.copies: dict[int, Any] = {}
        self.pairs: list[tuple[Any, Any]] = []
        """Layers and their copies, each with the activation whose weights are not to be copied."""
        self.log: dict[str, list[str]] = defaultdict(list, {f"Changed to {activation}": []})

    def copy(self, operation: Any) -> Any:
        if id(operation) not in self.copies:  # A shared layer stays shared.
            self.copies[id(operation)] = self._copy(operation)
        return self.copies[id(operation)]

    def _copy(self, layer: Any) -> Any:
        # These hold nothing that training changes, but a vocabulary or code that their config may lack.
        if not isinstance(layer, keras.Layer) or isinstance(layer, keras.layers.Lambda) or hasattr(layer, "adapt"):
            return layer
        if is_graph(layer):
            copy = keras.models.clone_model(layer, clone_function=self.copy)
            if not layer.trainable and not layer.trainable_weights:
                copy.trainable = False
            return copy
        if inner(layer) is not layer:
            return keras.layers.TimeDistributed(self.copy(inner(layer)), name=layer.name)

        site, config = site_of(layer), layer.get_config()
        is_ours = type(layer).__module__.startswith(("keras.", "actlib."))
        reason: str | None
        if is_recurrent(layer):
            reason = "recurrent layer"
        elif not is_ours and (site or any(sites(layer))):
            reason = "inside a custom layer"
        else:
            reason = self.wiring.reason_to_keep(site) if site else None
        if reason or not site:
            if reason:
                self.log[f"Kept, {reason}"].append(layer.name)
            copy = type(layer).from_config(config)
            self.pairs.append(((layer, None), (copy, None)))
            return copy

        self.log[f"Changed to {self.activation}"].append(f"{layer.name} ({site.label})")
        shared = {"dtype": layer.dtype_policy, "trainable": layer.trainable, **self.options}
        if not site.inline or isinstance(layer, keras.layers.Activation):
            return get(self.activation, name=layer.name, **shared)
        copy = type(layer).from_config({**config, "activation": None})
        copy.activation = get(self.activation, name=f"{layer.name}_activation", **shared)
        self.pairs.append(((layer, layer.activation), (copy, copy.activation)))
        return copy


def _own_weights(pair: tuple[keras.Layer, Any]) -> list[keras.Variable]:
    layer, activation = pair
    skipped = {id(weight) for weight in getattr(activation, "weights", [])}
    return [weight for weight in layer.weights if id(weight) not in skipped]
