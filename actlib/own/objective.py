"""The loss, metric and optimiser of a comparison: given, taken from the compiled model, or read off its output."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import losses, metrics

from actlib.errors import UserError
from actlib.training.sites import sites
from actlib.training.supervised import Objective

HIGHER = re.compile("acc|auc|precision|recall|f1|fbeta|r2|iou|cosine|correlation|sensitivity|specificity|true_")
LOWER = re.compile("error|loss|entropy|hinge|divergence|poisson|cosh|huber|false_|^r?m[as][elp]+$")
ACCURACIES = {
    "sparse": metrics.SparseCategoricalAccuracy,
    "categorical": metrics.CategoricalAccuracy,
    "binary": metrics.BinaryAccuracy,
}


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
            usual = _usual_loss(outputs.shape, targets, _gives_logits(model, outputs))
            loss = _as_loss(chosen) if chosen else usual
            _check_fit(loss, outputs.shape, targets)
            metric = _as_metric(_made(self.metric) or compiled_metric, loss, usual)
            optimizer = self.optimizer() if callable(self.optimizer) else self.optimizer
            optimizer = keras.optimizers.get(optimizer or (model.optimizer if compiled else "adam"))
        except UserError:
            raise
        except (ValueError, TypeError) as error:
            raise UserError(f"Keras does not know this loss, metric or optimizer: {error}") from error
        if optimizer.use_ema:
            raise UserError("compare keeps each run's best epoch, not an average of its weights. Leave out use_ema.")
        return Objective(loss, metric, optimizer, self._direction(metric.name))

    def _direction(self, name: str) -> bool:
        if self.higher_is_better is not None:
            return self.higher_is_better
        if bool(HIGHER.search(name.lower())) == bool(LOWER.search(name.lower())):
            raise UserError(f"Say which way the metric {name} is better: higher_is_better=True or False.")
        return bool(HIGHER.search(name.lower()))


class _Copier(partial):
    """Makes a Keras object from its config. Its type tells it from a loss or metric that is a function."""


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


def _gives_logits(model: keras.Model, outputs: Any) -> bool:
    """As opposed to probabilities. By the values, since a softmax or sigmoid need not be the very last layer."""
    values, functions = np.asarray(outputs, float), [site.label.lower() for site in sites(model) if site.declared]
    sums_to_one = values.shape[-1] > 1 and np.allclose(values.sum(-1), 1, atol=0.02)
    return not (values.min() >= 0 and values.max() <= 1 and (sums_to_one or functions[-1:] == ["sigmoid"]))


def _usual_loss(shape: Any, targets: np.ndarray, logits: bool) -> keras.Loss:
    several = len(shape) > 1 and shape[-1] > 1
    if several and targets.shape[1:] in (shape[1:-1], (*shape[1:-1], 1)):
        kind = losses.SparseCategoricalCrossentropy
    elif np.isin(targets, (0, 1)).all():
        kind = losses.CategoricalCrossentropy if several and (targets.sum(-1) == 1).all() else losses.BinaryCrossentropy
    else:
        return losses.MeanSquaredError(dtype="float32")
    return kind(from_logits=logits, dtype="float32")


def _kind(loss: keras.Loss) -> str | None:
    name = f"{type(loss).__name__} {loss.name}".lower()
    return next((kind for kind in ("sparse", "categorical", "binary", "error", "huber") if kind in name), None)


def _check_fit(loss: keras.Loss, shape: Any, targets: np.ndarray) -> None:
    if _kind(loss) == "sparse":
        if wrong := targets[~np.isin(targets, np.arange(shape[-1]))][:1].tolist():
            raise UserError(
                f"The model has {shape[-1]} outputs, so y must hold the classes 0 to {shape[-1] - 1}, but it has "
                f"{wrong[0]}. For regression, give the model one output for each target."
            )
    elif _kind(loss) and np.prod(shape[1:]) != np.prod(targets.shape[1:]):
        raise UserError(f"The model's output has the shape {tuple(shape[1:])}, but each y has {targets.shape[1:]}.")


def _as_metric(chosen: Any, loss: keras.Loss, usual: keras.Loss) -> keras.Metric:
    # A loss of the user's own does not say what the targets are, but the usual one for them does.
    telling = loss if _kind(loss) in ACCURACIES or (_kind(loss) and not chosen) else usual
    kind = _kind(telling) or ""
    if chosen in ("accuracy", "acc") or (not chosen and kind in ACCURACIES):
        if kind not in ACCURACIES:
            raise UserError("Accuracy is for classes, and y holds other numbers. Choose another metric, such as 'mae'.")
        threshold = {"threshold": 0} if kind == "binary" and getattr(telling, "from_logits", False) else {}
        return ACCURACIES[kind]("accuracy", "float32", **threshold)
    metric = metrics.get(chosen or metrics.RootMeanSquaredError("rmse", "float32"))
    if isinstance(metric, keras.Metric):
        # Keras numbers its default names, so a notebook's second call would have another metric than its first.
        if re.fullmatch(rf"{type(metric).__name__}\d+", metric.name.replace("_", ""), re.IGNORECASE):
            metric.name = metric.name.rpartition("_")[0]
        return metric
    name = chosen if isinstance(chosen, str) else re.sub(r"\W", "", metric.__name__)
    return metrics.MeanMetricWrapper(_FunctionLoss(metric).call, name, "float32")
