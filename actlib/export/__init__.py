"""Copies of models that need nothing but Keras."""

from .copying import to_keras

__all__ = ["to_keras"]
