"""A Keras model that learns from (inputs, targets): the MLP, the CNN, and the user's own."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.data.feeds import Batch, Feed
from actlib.settings import Training
from actlib.storage import atomic_write

from .diagnostics import Probe, Reading
from .learner import Scores
from .update import compiled_update, fastest_adam

RESAMPLES = 100


@dataclass(frozen=True)
class Objective:
    """What is minimised, by what, and the metric by which epochs and rows are ranked."""

    loss: keras.Loss
    metric: keras.Metric
    optimizer: keras.Optimizer
    higher_is_better: bool = True
    l2: float = 0

    @classmethod
    def of_classifier(cls, learning_rate: float, l2: float) -> "Objective":
        """The first paper's Eq. 14, with Adam."""
        accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy", "float32")
        loss = keras.losses.SparseCategoricalCrossentropy(dtype="float32")
        return cls(loss, accuracy, fastest_adam(learning_rate), l2=l2)


class Supervised:
    """A `Learner`. With the names of the `classes`, it also gives a confusion matrix."""

    def __init__(
        self,
        model: keras.Model,
        objective: Objective,
        splits: Mapping[str, Feed],
        settings: Training,
        seed: int,
        classes: Sequence[str] = (),
    ) -> None:
        self.model, self.objective, self.splits, self.seed, self.classes = model, objective, splits, seed, classes
        self.batch_size = settings.batch_size
        self.stages: Sequence[int] = [settings.epochs]
        self.steps = splits["train"].steps(self.batch_size)
        self.metric = objective.metric.name
        self.criterion, self.higher_is_better = f"eva_{self.metric}", objective.higher_is_better
        self.mean_loss = keras.metrics.Mean(dtype="float32")

        self.probe_batch = next(splits["eva"].batches(min(max(len(splits["train"]) // 100, 32), 512), (0, 0)))
        self.signature = getattr(splits["train"], "signature", None) or tf.nest.map_structure(_spec, self.probe_batch)
        self._predict = tf.function(self._outputs_and_mask, autograph=False, reduce_retracing=True)
        self._probe = Probe(model, lambda x, y: objective.loss(y, self._outputs(x)))

    def begin(self, stage: int) -> None:
        self._update = compiled_update(self.objective.optimizer, self.model.trainable_variables, self.objective.l2)
        self._step = tf.function(self._train_step, self.signature, autograph=False)
        self.weights = self.model.weights
        self.state = [*self.model.variables, *self.objective.optimizer.variables]

    def train(self, epoch: int) -> Iterator[float]:
        self.mean_loss.reset_state()
        self.objective.metric.reset_state()
        for x, y in self.splits["train"].batches(self.batch_size, (self.seed, epoch)):
            yield float(self._step(x, y))

    def _train_step(self, x: Any, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            outputs = self._outputs(x, training=True)
            loss = self.objective.loss(y, outputs)
            total = loss + sum(tf.reduce_sum(tf.cast(extra, loss.dtype)) for extra in self.model.losses)
            scaled = self.objective.optimizer.scale_loss(total)  # Under float16, the optimiser scales it back.
        self._update(tape.gradient(scaled, self.model.trainable_variables))
        self.mean_loss.update_state(loss, sample_weight=tf.shape(y)[0])
        self.objective.metric.update_state(y, outputs)
        return total

    def _outputs(self, x: Any, training: bool = False) -> tf.Tensor:
        outputs = self.model(x, training=training)
        if outputs.dtype == tf.float32:  # A cast would hide the logits that Keras keeps for a stable cross-entropy.
            return outputs
        wide = tf.cast(outputs, tf.float32)
        wide._keras_mask = _mask(outputs)
        return wide

    def _outputs_and_mask(self, x: Any) -> tuple[tf.Tensor, tf.Tensor | None]:
        outputs = self._outputs(x)
        return outputs, _mask(outputs)

    def evaluate(self) -> dict[str, float]:
        trained = {"train_loss": float(self.mean_loss.result()), f"train_{self.metric}": self._read_metric()}
        targets, outputs = self._run("eva")
        loss = float(self.objective.loss(targets, outputs)) if np.isfinite(outputs).all() else math.nan
        return {**trained, "eva_loss": loss, self.criterion: self._score(targets, outputs)}

    def probe(self) -> dict[str, Reading]:
        return self._probe(*self.probe_batch)

    def samples(self) -> list[tuple[str, str]]:
        return []

    def finish(self, folder: Path) -> Scores:
        self._save(folder)
        targets, outputs = self._run("test")
        key, score = f"test_{self.metric}", self._score(targets, outputs)
        metrics, details = {key: score}, {}
        if self.metric == "accuracy":
            # Agresti and Coull's form, which does not claim certainty at 100%.
            share = (score / 100 * len(targets) + 2) / (len(targets) + 4)
            error = 100 * math.sqrt(share * (1 - share) / (len(targets) + 4))
        else:
            random = np.random.default_rng(0)
            draws = (random.integers(len(targets), size=len(targets)) for _ in range(RESAMPLES))
            error = float(np.std([self._score(targets[draw], outputs[draw]) for draw in draws], ddof=1))
        if self.classes:
            confusion = np.zeros((len(self.classes),) * 2, int)
            np.add.at(confusion, (targets, outputs.argmax(-1)), 1)
            present = confusion.sum(1) > 0
            metrics["class_accuracy"] = 100 * float(np.mean(confusion.diagonal()[present] / confusion.sum(1)[present]))
            details = {"classes": list(self.classes), "confusion": confusion.tolist()}
        return Scores(metrics, {key: error}, details)

    def _save(self, folder: Path) -> None:
        try:
            with atomic_write(folder / "best.keras") as draft:
                self.model.save(draft)
        except (NotImplementedError, TypeError):  # A subclassed model with no get_config.
            with atomic_write(folder / "best.weights.h5") as draft:
                self.model.save_weights(draft)

    def _run(self, split: str) -> Batch:
        feed = self.splits[split]
        # Inference keeps no activations for a backward pass, so larger batches fit.
        pairs = []
        for x, y in feed.batches(4 * self.batch_size):
            outputs, mask = self._predict(x)
            counted = ... if mask is None else mask.numpy()  # As in Keras, a sequence's padding is not scored.
            pairs.append((np.asarray(y)[counted], outputs.numpy()[counted]))
        return feed.judged(*(np.concatenate(column) for column in zip(*pairs, strict=True)))

    def _score(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        self.objective.metric.reset_state()
        self.objective.metric.update_state(tf.constant(targets), tf.constant(outputs))
        return self._read_metric()

    def _read_metric(self) -> float:
        value = float(np.mean(self.objective.metric.result()))
        return round(100 * value, 4) if self.metric == "accuracy" else value


def _mask(outputs: tf.Tensor) -> tf.Tensor | None:
    return getattr(outputs, "_keras_mask", None)


def _spec(array: Any) -> tf.TensorSpec:
    return tf.TensorSpec([None, *array.shape[1:]], array.dtype)
