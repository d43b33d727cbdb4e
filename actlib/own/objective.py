"""The loss, metric and optimiser of a comparison: given, taken from the compiled model, or read off its output."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import losses, metrics

from actlib.errors import UserError
from actlib.training.supervised import Objective

HIGHER = re.compile("acc|auc|precision|recall|f1|fbeta|r2|iou|cosine|correlation|sensitivity|specificity|true_")
LOWER = re.compile("error|loss|entropy|hinge|divergence|poisson|cosh|huber|false_|^r?m[as][elp]+$")


@dataclass(frozen=True)
class Choices:
    """What the user asked for, in a form that can be pickled and makes new objects for every run."""

    loss: Any
    metric: Any
    optimizer: Any
    higher_is_better: bool | None

    @classmethod
    def of(cls, loss: Any, metric: Any, optimizer: Any, higher_is_better: bool | None) -> "Choices":
        return cls(_copier(loss), _copier(metric), _copier(optimizer), higher_is_better)

    def objective(self, model: keras.Model, outputs: Any, targets: np.ndarray) -> Objective:
        """`outputs` are the model's for some batch, and `targets` are all that occur, or a sample of them."""
        compiled = model.get_compile_config() if model.compiled else None
        compiled_metric = next(iter(compiled["metrics"] or []), None) if compiled else None
        try:
            chosen = _made(self.loss) or (model.loss if compiled else None)
            loss = _as_loss(chosen) if chosen else _usual_loss(outputs, targets)
            _check_fit(loss, outputs.shape, targets)
            metric = _as_metric(_made(self.metric) or compiled_metric, loss)
            optimizer = self.optimizer() if callable(self.optimizer) else self.optimizer
            optimizer = keras.optimizers.get(optimizer or (model.optimizer if compiled else "adam"))
        except UserError:
            raise
        except (ValueError, TypeError) as error:
            raise UserError(f"Keras does not know this loss, metric or optimizer: {error}") from error
        return Objective(loss, metric, optimizer, self._direction(metric.name))

    def _direction(self, name: str) -> bool:
        if self.higher_is_better is not None:
            return self.higher_is_better
        if bool(HIGHER.search(name.lower())) == bool(LOWER.search(name.lower())):
            raise UserError(f"Say which way the metric {name} is better: higher_is_better=True or False.")
        return bool(HIGHER.search(name.lower()))


class _Copier(partial):
    pass


def _copier(given: Any) -> Any:
    is_object = isinstance(given, keras.Loss | keras.Metric | keras.Optimizer)
    return _Copier(type(given).from_config, given.get_config()) if is_object else given


def _made(choice: Any) -> Any:
    return choice() if isinstance(choice, _Copier) else choice


def _as_loss(chosen: Any) -> keras.Loss:
    loss = losses.get(chosen)
    return loss if isinstance(loss, keras.Loss) else _FunctionLoss(loss)


class _FunctionLoss(keras.Loss):
    def __init__(self, function: Any) -> None:
        super().__init__(name=getattr(function, "__name__", "loss"), dtype="float32")
        self.function = function

    def call(self, targets: Any, outputs: Any) -> Any:
        # As Keras does for a compiled function: otherwise (n,) against (n, 1) would broadcast to n x n.
        missing_axis = len(targets.shape) == len(outputs.shape) - 1 and outputs.shape[-1] == 1
        return self.function(targets[..., None] if missing_axis else targets, outputs)


def _usual_loss(outputs: Any, targets: np.ndarray) -> keras.Loss:
    logits = not hasattr(outputs, "_keras_logits")  # Keras leaves this on the output of a softmax or a sigmoid.
    one_each = targets.shape[1:] in (outputs.shape[1:-1], (*outputs.shape[1:-1], 1))
    if outputs.shape[-1] > 1 and one_each and len(outputs.shape) > 1:
        return losses.SparseCategoricalCrossentropy(from_logits=logits, dtype="float32")
    if np.isin(targets, (0, 1)).all():
        one_hot = outputs.shape[-1] > 1 and targets.ndim > 1 and (targets.sum(-1) == 1).all()
        return (losses.CategoricalCrossentropy if one_hot else losses.BinaryCrossentropy)(
            from_logits=logits, dtype="float32"
        )
    return losses.MeanSquaredError(dtype="float32")


def _check_fit(loss: keras.Loss, shape: Any, targets: np.ndarray) -> None:
    if "sparse_categorical" in loss.name:
        if wrong := targets[~np.isin(targets, np.arange(shape[-1]))][:1].tolist():
            raise UserError(
                f"The model has {shape[-1]} outputs, so y must hold the classes 0 to {shape[-1] - 1}, but it has "
                f"{wrong[0]}. For regression, give the model one output for each target."
            )
    elif re.search("error|entropy|huber", loss.name) and np.prod(shape[1:]) != np.prod(targets.shape[1:]):
        raise UserError(f"The model's output has the shape {tuple(shape[1:])}, but each y has {targets.shape[1:]}.")


def _as_metric(chosen: Any, loss: keras.Loss) -> keras.Metric:
    kind = next((kind for kind in ("sparse_categorical", "categorical", "binary") if kind in loss.name), None)
    if chosen in ("accuracy", "acc") or (chosen is None and kind):
        if kind is None:
            raise UserError(
                f"Accuracy is for classes, but the loss is {loss.name}. Choose another metric, such as 'mae'."
            )
        if kind == "binary":
            return metrics.BinaryAccuracy("accuracy", "float32", 0 if getattr(loss, "from_logits", False) else 0.5)
        return (metrics.CategoricalAccuracy if kind == "categorical" else metrics.SparseCategoricalAccuracy)(
            "accuracy", "float32"
        )
    metric = metrics.get(chosen or metrics.RootMeanSquaredError("rmse", "float32"))
    if isinstance(metric, keras.Metric):
        return metric
    name = chosen if isinstance(chosen, str) else re.sub(r"\W", "", metric.__name__)
    return metrics.MeanMetricWrapper(_FunctionLoss(metric).call, name, "float32")
