"""Activation functions with hand-derived gradients, and the means to choose between them.

Names load on first use, so that the command line starts without TensorFlow.
"""

from importlib import import_module
from typing import Any

import wrapt

__version__ = "0.1.0"

_HOMES = {
    "compare": "own.comparison",
    "swap": "own.swapping",
    "Diagnostics": "training.callback",
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    # Capitalised names are the layer classes.
    if name in (*_HOMES, "get", "names", "register", "check_gradients") or name[0].isupper():
        return getattr(import_module(f"actlib.{_HOMES.get(name, 'activations')}"), name)
    raise AttributeError(f"module 'actlib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *import_module("actlib.activations").__all__]


@wrapt.when_imported("keras")
def _register_layers(keras: object) -> None:
    """Keras loads a saved layer only if its class is registered, so ours are as soon as Keras is there."""
    for module in ("activations", "models.layers", "own.replacing"):
        import_module(f"actlib.{module}")
