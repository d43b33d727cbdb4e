"""Describes the user's model in study.json, so that a folder can refuse a changed one."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from actlib.storage import fingerprint
from actlib.study.store import Run, Study
from actlib.study.trainer import Trainer
from actlib.training.supervised import Supervised

from .task import OwnTask


@dataclass(frozen=True)
class OwnTrainer(Trainer):
    task: OwnTask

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


def _model_fingerprint(task: OwnTask, learner: Supervised) -> str:
    """From the layers' settings and the operations of the loss, with one activation whatever the rows are."""
    keras.utils.clear_session()
    model = task.build(lambda **options: keras.layers.ReLU())
    model(tf.nest.map_structure(tf.constant, learner.probe_batch[0]))  # Builds it, which is no part of the loss.
    loss = tf.function(lambda x, y: learner.objective.loss(y, model(x)), autograph=False)
    operations = [each.type for each in loss.get_concrete_function(*learner.probe_batch).graph.get_operations()]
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
