"""Activation functions with hand-derived gradients, and the means to choose between them.

The names are listed in `__init__.pyi`. They load on first use, so that the command line starts without TensorFlow.
"""

from importlib import import_module
from types import ModuleType

import lazy_loader
import wrapt

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


@wrapt.when_imported("keras")
def _register_layers(keras: ModuleType) -> None:
    """Keras loads a saved layer only if its class is registered, so ours are as soon as Keras is there."""
    if keras.config.backend() == "tensorflow":  # Another backend is refused when actlib is used, and not before.
        for module in ("activations", "models.layers", "own.replacing"):
            import_module(f"actlib.{module}")
