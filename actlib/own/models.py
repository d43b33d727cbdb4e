"""Makes the user's model for a row."""

import pickle
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib import internals
from actlib.activations import Maker, maker
from actlib.errors import UserError
from actlib.rows import Row

from . import parcels
from .swapping import swap

type Build = Callable[[Maker], keras.Model]

NEVER_CALLED = "build(activation) never calls activation(), so all rows would be alike. Use: Dense(64, activation())."
NOTHING_TO_SWAP = "The model has no hidden activation to swap, so all rows would be alike. actlib.swap lists why."


@dataclass(frozen=True)
class Recipe:
    """The user's objects, pickled. Each run opens its own copy, or a pretrained base would carry over its training."""

    pickled: bytes
    inputs: Any
    """Two examples."""
    if_no_activation: str

    @classmethod
    def of(cls, build: Build | keras.Model, given: dict[str, Any], inputs: Any) -> Recipe:
        """`given` has the loss, metric and optimizer that `compare` was given."""
        if not isinstance(build, keras.Model):
            return cls(parcels.pack((build, given)), inputs, NEVER_CALLED)
        compiled = internals.compile_arguments(build) | ({"optimizer": build.optimizer} if build.compiled else {})
        given = compiled | {key: value for key, value in given.items() if value is not None}
        return cls(parcels.pack((partial(_swapped, build, inputs), given)), inputs, NOTHING_TO_SWAP)

    def build(self, row: Row) -> tuple[keras.Model, Any, dict[str, Any]]:
        """The built model, its outputs for the two examples, and a new copy of what was given."""
        state = random.getstate()
        build, given = pickle.loads(self.pickled)
        random.setstate(state)  # Loading a model draws seeds for its initialisers, which are the run's to draw.
        model = build(activation := maker(row.activation_name))
        if not isinstance(model, keras.Model):
            raise UserError(f"build(activation) must return a Keras 3 model, but it returned {type(model).__name__}.")
        try:
            if isinstance(model, keras.Sequential) and not model.built and isinstance(self.inputs, np.ndarray):
                model.build((None, *self.inputs.shape[1:]))  # Or it would be saved for batches of two.
            outputs = model(tf.nest.map_structure(tf.constant, self.inputs))
        except UserError:
            raise
        except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
            raise UserError(
                f"The model does not accept x: {error}" if activation.made else self.if_no_activation
            ) from error
        if not activation.made:
            raise UserError(self.if_no_activation)
        return model, outputs, given


def _swapped(model: keras.Model, inputs: Any, activation: Maker) -> keras.Model:
    return swap(model, activation, inputs=inputs, verbose=False)
