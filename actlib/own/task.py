"""The user's model and data, as a task for the runner."""

import copy
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.activations import maker
from actlib.data.feeds import Feed
from actlib.errors import UserError
from actlib.settings import Training
from actlib.tasks.task import Data
from actlib.training.supervised import Supervised

from .objective import Choices

Build = Callable[[Callable[..., keras.Layer]], keras.Model]


@dataclass(frozen=True)
class OwnTask:
    """A row is an activation's name."""

    settings: Training
    data: Data
    memory: float
    packed_build: bytes
    splits: Mapping[str, Feed]
    targets: np.ndarray
    choices: Choices

    def build(self, activation: Callable[..., keras.Layer]) -> keras.Model:
        # Unpickled anew, or a pretrained base that the function refers to would carry one run's training into the next.
        return pickle.loads(self.packed_build)(activation)

    def activation(self, row: str) -> str:
        return row

    def cost(self, row: str) -> float:
        return 1

    def learner(self, row: str, seed: int) -> Supervised:
        made, make = [], maker(row)

        def activation(*inputs: Any, **options: Any) -> keras.Layer:
            if inputs:
                raise UserError("`activation` makes a layer, so call it first: Dense(64, activation=activation()).")
            made.append(make(**options))
            return made[-1]

        model = self.build(activation)
        if not isinstance(model, keras.Model):
            raise UserError(f"build(activation) must return a Keras 3 model, but it returned {type(model).__name__}.")
        for method in ("train_step", "compute_loss"):
            if getattr(type(model), method) is not getattr(keras.Model, method):
                raise UserError(f"compare would pass over the model's own {method}. Use loss= and add_loss instead.")
        x, _ = next(self.splits["eva"].batches(32))
        try:
            outputs = model(tf.nest.map_structure(tf.constant, x))
        except (ValueError, TypeError) as error:
            if not made:
                raise UserError(NEVER_CALLED) from error
            raise UserError(f"The model does not accept x: {error}") from error
        if not made:
            raise UserError(NEVER_CALLED)
        if tf.nest.is_nested(outputs):
            raise UserError(
                "The model has several outputs, and compare ranks by one. Build a model with just that one."
            )
        splits = {name: copy.copy(feed) for name, feed in self.splits.items()}  # A stream keeps its place.
        return Supervised(model, self.choices.objective(model, outputs, self.targets), splits, self.settings, seed)


NEVER_CALLED = "build(activation) never calls activation(), so all rows would be alike. Use: Dense(64, activation())."
