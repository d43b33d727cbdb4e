"""Finds the places where a model applies an activation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras

from actlib.activations import Activation

ACTIVATION_LAYERS = (Activation, keras.layers.ReLU, keras.layers.LeakyReLU, keras.layers.ELU, keras.layers.PReLU)
NOT_ELEMENTWISE = ("linear", "softmax", "log_softmax", "sparsemax", "glu")


@dataclass(frozen=True)
class Site:
    """A layer that is an activation, or (`inline`) one that has an `activation=` argument."""

    name: str
    layer: keras.Layer
    inline: bool

    @property
    def function(self) -> Any:
        return self.layer.activation if self.inline else self.layer

    @property
    def label(self) -> str:
        return getattr(self.function, "__name__", None) or type(self.function).__name__


def site_of(layer: keras.Layer, prefix: str = "") -> Site | None:
    """The activation that this very layer applies, if it has an element-wise one that is not a recurrent cell's."""
    if isinstance(layer, ACTIVATION_LAYERS):
        return Site(prefix + layer.name, layer, inline=False)
    site = Site(prefix + layer.name, layer, inline=True)
    if is_recurrent(layer) or not callable(getattr(layer, "activation", None)) or site.label in NOT_ELEMENTWISE:
        return None
    return None if isinstance(site.function, keras.layers.Softmax) else site


def is_recurrent(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional)


def sites(model: keras.Layer, prefix: str = "") -> Iterator[Site]:
    """Every site in a model, nested layers included, named by its path."""
    own = site_of(model) if prefix else None
    for layer in model._flatten_layers(include_self=False, recursive=False):  # `layers` exists on models only.
        if own and layer is own.function:
            continue
        if site := site_of(layer, prefix):
            yield site
        if not is_recurrent(layer):
            yield from sites(layer, f"{prefix}{layer.name}/")
