"""Decides what the user left out, once for a whole study, from the first row's model and the targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib import internals
from actlib.data.feeds import Arrays, Batch, leaves
from actlib.errors import UserError
from actlib.metrics import Metric
from actlib.training.steps import has_own, scalars, traced

from .directions import measure_directions
from .labels import Labels
from .metrics import metric_name
from .objective import Objective, as_loss, compile_arguments, for_each_output, output_names
from .outputs import Output, decide, loss_setting, mismatch_note
from .ranges import Range, ranges

MOST_VALUES = 1 << 22
"""Of the outputs on which the metrics are tried. A language model has tokens x vocabulary for each example."""


@dataclass(frozen=True)
class Decisions:
    objective: Objective
    labels: Labels
    score: str
    """The key in Keras's logs of the metric that ranks the rows."""
    directions: Mapping[str, bool | None]
    """For each key of those logs, whether higher is better."""
    percent: Sequence[str]
    described: Mapping[str, str]
    notes: Sequence[str]

    @property
    def metrics(self) -> list[Metric]:
        return [m for key, way in self.directions.items() for m in Metric.of_splits(key, way, key in self.percent)]


def make_decisions(
    model: keras.Model, sample: Arrays, targets: Any, given: Mapping[str, Any], higher_is_better: bool | None
) -> Decisions:
    """`sample` has a few examples of each class, and `targets` are those of all splits. The model is spoilt by this."""
    pair = keras.tree.flatten(model(tf.nest.map_structure(tf.constant, sample[:2].x)))
    sample = sample[: max(2, 2 * MOST_VALUES // sum(int(tf.size(output)) for output in pair))]
    x = tf.nest.map_structure(tf.constant, sample.x)
    raw, arguments = model(x), compile_arguments(model, given)
    names, starting_weights = output_names(model, raw), model.get_weights()
    spans = ranges(model, x)
    model.set_weights(starting_weights)

    places = _places(targets, names)
    losses = [as_loss(loss) for loss in for_each_output(arguments.get("loss"), names, "loss")]
    has_own_steps = model.compiled and has_own(model, "train_step") and has_own(model, "test_step")
    has_own_loss = arguments.get("loss") is None and (has_own_steps or _has_own_loss(model, sample, raw))
    adds_loss = not has_own_loss and all(loss is None for loss in losses)
    outputs, notes = [], []
    for name, span, place, loss in zip(names, spans, places, losses, strict=True):
        what = "The model's output" if len(names) == 1 else f"The output {name}"
        outputs.append(_output(span, None if place is None else leaves(targets)[place], loss, adds_loss, what))
        notes += mismatch_note(outputs[-1], loss, what)
    labels = Labels(outputs, places)
    batch = tf.nest.map_structure(tf.constant, labels.encoded(*sample.parts))

    metric = given.get("metric")
    adds_metric = metric is not None and not _is_logged(metric, model, names, given)
    objective = Objective(outputs, adds_loss, adds_metric, has_own_steps)
    metrics = objective.compile(model, raw, given)
    try:
        measured = measure_directions(model, batch, raw, labels)
        logs = _logged(model, batch)
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"Keras cannot evaluate the model on this data. A loss or metric of your own must be made of tf or "
            f"keras.ops operations. {type(error).__name__}: {error}"
        ) from error
    compiled = {key: each for key, each in zip(measured, metrics, strict=True) if key in logs}
    score = _score(logs, list(compiled), metric, objective, len(names))

    directions: dict[str, bool | None] = {key: measured.get(key) for key in logs}
    directions |= {key: False for key in ["loss", *(f"{name}_loss" for name in names)] if key in logs}
    if higher_is_better is not None:
        directions[score] = higher_is_better
    if directions[score] is None:
        raise UserError(f"Say which way the metric {score} is better: higher_is_better=True or False.")
    used = [output.default_loss for output in outputs] if adds_loss else losses
    described = {
        "output": "; ".join(
            f"{name}: {o}" if len(names) > 1 else str(o) for name, o in zip(names, outputs, strict=True)
        ),
        "loss": "the model's own" if has_own_loss else ", ".join(_loss_name(loss) for loss in used if loss is not None),
        "metric": f"{score} ({'higher' if directions[score] else 'lower'} is better)",
        "optimizer": type(getattr(model.optimizer, "inner_optimizer", model.optimizer)).__name__,
    }
    if adds_loss and has_own(model, "train_step"):
        described["loss"] += ", wherever the model's own steps ask Keras for one"
    percent = [key for key, each in compiled.items() if each.is_percent]
    return Decisions(objective, labels, score, directions, percent, described, notes)


def _places(targets: Any, names: Sequence[str]) -> list[int | None]:
    numbered = tf.nest.pack_sequence_as(targets, list(range(len(leaves(targets)))))
    if len(names) == 1:
        return [0 if len(leaves(targets)) == 1 else None]
    if not isinstance(numbered, dict | tuple):
        return [0, *[None] * (len(names) - 1)]  # A custom step may have one target and many outputs.
    return for_each_output(numbered, names, "y")


def _output(span: Range, y: np.ndarray | None, loss: Any, adds_loss: bool, what: str) -> Output:
    if y is None and adds_loss:
        raise UserError(f"{what} has no y of its own. Give y as a dict or tuple with one array for each output.")
    if y is not None and (loss is not None or adds_loss):
        return decide(span, y, loss, what)
    try:  # No loss of Keras's is in the way, so the output's meaning matters to the metrics alone.
        return Output("values", span, is_matched=False) if y is None else decide(span, y, None, what)
    except UserError:
        return Output("values", span, is_matched=False)


def _has_own_loss(model: keras.Model, sample: Arrays, outputs: Any) -> bool:
    """Whether the model trains as it is: by its own `compute_loss`, or compiled with nothing but `add_loss` terms."""
    if not has_own(model, "compute_loss"):
        penalties = sum(weight.regularizer is not None for weight in model.trainable_weights)
        return model.compiled and len(model.losses) > penalties and not has_own(model, "train_step")
    if any(leaf.dtype.kind == "U" for leaf in leaves(sample.y)):
        return False
    x, y, weights = keras.utils.unpack_x_y_sample_weight(tf.nest.map_structure(tf.constant, sample.parts))
    with internals.without_loss(model) as asked_keras:
        internals.total_loss(model, x, y, outputs, weights, False)
    return not asked_keras.called or model.compiled


def _is_logged(metric: Any, model: keras.Model, names: Sequence[str], given: Mapping[str, Any]) -> bool:
    """Whether `metric=` is the name of something that the model reports anyway."""
    if not isinstance(metric, str):
        return False
    arguments = compile_arguments(model, given)
    compiled = [m for m in keras.tree.flatten([arguments.get("metrics"), arguments.get("weighted_metrics")]) if m]
    known = {"loss", *(tracker.name for tracker in model.metrics)}
    known |= set(map(metric_name, compiled))
    if len(names) > 1:
        return metric == "loss" or metric.startswith(tuple(f"{name}_" for name in names))
    return metric.removeprefix("weighted_") in known or (has_own(model, "test_step") and not _keras_knows(metric))


def _keras_knows(name: str) -> bool:
    try:
        return name in ("accuracy", "acc", "rmse") or bool(keras.metrics.get(name))
    except ValueError:
        return False


def _logged(model: keras.Model, batch: Batch) -> list[str]:
    """What the model's test step reports. Keras's own also lists the metrics that only a custom train step updates."""
    model.reset_metrics()
    logs = traced(model, lambda batch: scalars(model.test_step(batch)))(batch)
    is_updated = {each.name: any(v.numpy().any() for v in each.variables) for each in model.metrics}
    keys = [key for key, value in logs.items() if value != 0 or is_updated.get(key, True)]
    if not keys:
        raise UserError("The model's test_step reports nothing. Give it one that updates the model's metrics.")
    return keys


def _score(logs: list[str], compiled: list[str], metric: Any, objective: Objective, outputs: int) -> str:
    """The metric that was asked for, or else the first. Of several outputs, only the total loss speaks for all."""
    if metric is not None and not objective.adds_metric:
        score = "accuracy" if metric == "acc" else metric
    elif metric is None and outputs > 1:
        score = "loss"
    elif outputs > 1 and not isinstance(metric, dict):
        score = None
    else:
        score = next(iter(compiled), "loss" if metric is None else metric if isinstance(metric, str) else None)
    if score not in logs:
        raise UserError(
            f"Say which figure ranks the rows, as in metric={logs[-1]!r}. The model reports {', '.join(logs)}."
        )
    return score


def _loss_name(loss: Any) -> str:
    name = getattr(loss, "__name__", None) or type(loss).__name__
    return f"{name}(from_logits=True)" if loss_setting(loss, "from_logits") else name
