"""The user's model and data, as a task for the runner."""

import dataclasses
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
from actlib.storage import fingerprint
from actlib.study.store import Run, Study
from actlib.study.trainer import Trainer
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
        splits = {name: dataclasses.replace(feed) for name, feed in self.splits.items()}  # type: ignore[type-var]
        return Supervised(model, self.choices.objective(model, outputs, self.targets), splits, self.settings, seed)


NEVER_CALLED = "build(activation) never calls activation(), so all rows would be alike. Use: Dense(64, activation())."


@dataclass(frozen=True)
class OwnTrainer(Trainer):
    def define(self, study: Study) -> Study:
        """Adds what only a built model can tell: the metric, and enough to notice that the model was changed."""
        study = super().define(study)
        learner = self._learner(Run(study.layout.baseline, 0))
        assert isinstance(learner, Supervised)
        objective, name = learner.objective, learner.metric
        optimizer = _plain(objective.optimizer.get_config())
        settings = {
            **study.settings,
            "model": _model_fingerprint(self.task, learner),
            "loss": f"{objective.loss.name} [{fingerprint(_plain(objective.loss.get_config()))}]",
            "metric": f"{name} ({'higher' if objective.higher_is_better else 'lower'} is better)",
            "optimizer": f"{type(objective.optimizer).__name__} [{fingerprint(optimizer)}]",
            "learning_rate": float(f"{float(objective.optimizer.learning_rate):.6g}"),
        }
        layout = dataclasses.replace(
            study.layout,
            tables={
                "Scores at the best epoch, and training time": [f"eva_{name}", f"test_{name}", "seconds_per_epoch"]
            },
            score=f"test_{name}",
            higher_is_better=objective.higher_is_better,
        )
        return dataclasses.replace(study, settings=settings, layout=layout)


def _model_fingerprint(task: Any, learner: Supervised) -> str:
    """From the layers' settings and the operations of the loss, with one activation whatever the rows are."""
    keras.utils.clear_session()
    model = task.build(lambda **options: keras.layers.ReLU())
    graph = tf.function(lambda x, y: learner.objective.loss(y, model(x)), autograph=False)
    graph(*learner.probe_batch)
    operations = [
        operation.type for operation in graph.get_concrete_function(*learner.probe_batch).graph.get_operations()
    ]
    leaves = [layer for layer in model._flatten_layers() if type(layer).__module__.startswith("keras.")]
    configs = [
        _plain(layer.get_config()) for layer in leaves if not isinstance(layer, keras.Model | keras.layers.Lambda)
    ]
    return fingerprint(operations, configs, [tuple(weight.shape) for weight in model.weights])


def _plain(config: Any) -> Any:
    """A Keras config without the parts that differ from one process to the next."""
    if isinstance(config, dict):
        return {key: _plain(value) for key, value in config.items() if key not in ("name", "shared_object_id", "code")}
    return [_plain(item) for item in config] if isinstance(config, list | tuple) else config
