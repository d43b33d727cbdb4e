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

from .objective import Objective, as_loss, compile_arguments, for_each_output, output_names
from .outputs import Output, Range, decide, loss_setting, mismatch_note, ranges

MOST_VALUES = 1 << 22
"""Of the outputs on which the metrics are tried. A language model has tokens x vocabulary for each example."""


@dataclass(frozen=True)
class Labels:
    """Turns the user's targets into those that the loss takes."""

    outputs: Sequence[Output]
    places: Sequence[int | None]
    """For each output, which of y's arrays is its target."""
    class_weights: np.ndarray | None = None

    def targets(self, y: Any) -> list[Any]:
        return [None if place is None else leaves(y)[place] for place in self.places]

    def encoded(self, x: Any, y: Any, weights: Any = None) -> Batch:
        """Of arrays, or of a pipeline's tensors."""
        arrays = leaves(y)
        for output, place in zip(self.outputs, self.places, strict=True):
            if place is not None:
                arrays[place] = output.encoded(leaves(y)[place])
        return keras.utils.pack_x_y_sample_weight(x, tf.nest.pack_sequence_as(y, arrays), weights)

    def for_training(self, *batch: Any) -> Batch:
        """As under `fit`, class weights count in training alone."""
        x, y, weights = keras.utils.unpack_x_y_sample_weight(self.encoded(*batch))
        if self.class_weights is None:
            return keras.utils.pack_x_y_sample_weight(x, y, weights)
        by_class = tf.gather(self.class_weights, _class_numbers(self.outputs[0], leaves(y)[0]))
        return x, y, by_class if weights is None else by_class * tf.cast(weights, by_class.dtype)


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
        measured = _directions(model, batch, raw, labels)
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


def class_weights(given: Any, output: Output, y: np.ndarray) -> np.ndarray:
    """A weight for each class, from "balanced" or a dict by label. `y` has the encoded training targets."""
    if output.kind == "values" or (output.kind == "binary" and output.range.width > 1):
        raise UserError("class_weight needs one class for each example. Give sample weights as data's third part.")
    count = 2 if output.kind == "binary" else output.range.width
    if isinstance(given, str) and given == "balanced":
        sizes = np.bincount(np.ravel(_class_numbers(output, y)), minlength=count)
        return (sizes.sum() / np.count_nonzero(sizes) / np.maximum(sizes, 1)).astype(np.float32)
    labels = list(range(count)) if output.labels is None else output.labels.tolist()
    if not isinstance(given, Mapping):
        raise UserError(f"class_weight is 'balanced', or a dict such as {{{labels[-1]!r}: 3.0}}, not {given!r}.")
    if isinstance(labels[0], str) and given.keys() <= set(range(len(labels))):
        given = {labels[number]: weight for number, weight in given.items()}
    for label, weight in given.items():
        if label not in labels:
            raise UserError(f"class_weight has the key {label!r}, but the classes are {labels[:20]}.")
        if not (isinstance(weight, int | float | np.number) and 0 <= weight < np.inf):
            raise UserError(f"The class weight of {label!r} must be a number of at least 0, not {weight!r}.")
    return np.array([given.get(label, 1) for label in labels] + [1] * (count - len(labels)), np.float32)


def _class_numbers(output: Output, y: Any) -> tf.Tensor:
    if output.kind == "one-hot":
        return tf.argmax(y, -1, tf.int32)
    numbers = tf.cast(
        tf.round(tf.cast(y[..., 0] if len(y.shape) > 1 and y.shape[-1] == 1 else y, tf.float32)), tf.int32
    )
    return numbers if output.ignored is None else tf.where(numbers == output.ignored, 0, numbers)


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
        return model.compiled and bool(model.losses) and not has_own(model, "train_step")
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
    known |= {each if isinstance(each, str) else getattr(each, "name", None) or each.__name__ for each in compiled}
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


def _directions(model: keras.Model, batch: Batch, raw: Any, labels: Labels) -> dict[str, bool | None]:
    """Which way each metric moves when right answers are spoilt. None where that is not always the same way."""
    _, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
    random = np.random.default_rng(0)

    def measured(spoil: Any) -> dict[str, float]:
        answers = [
            tf.constant(spoil(output, output.ideal(target.numpy())), real.dtype) if output.is_matched else real
            for output, target, real in zip(labels.outputs, labels.targets(y), keras.tree.flatten(raw), strict=True)
        ]
        logs = internals.compiled_metrics(model, y, keras.tree.pack_sequence_as(raw, answers), weights)
        return {key: float(value) for key, value in scalars(logs).items()}

    def shifted(sign: int) -> Any:
        def spoil(output: Output, ideal: np.ndarray) -> np.ndarray:
            if output.kind == "values":
                return ideal + sign * random.uniform(0, 1, ideal.shape) * (ideal.std() or 1)
            if output.kind != "binary":
                return np.roll(ideal, sign, -1)
            return np.full_like(ideal, output.ideal(np.full((1, *ideal.shape[1:]), sign > 0)).max())

        return spoil

    best = measured(lambda output, ideal: ideal)
    spoilt = [measured(spoil) for spoil in (shifted(1), shifted(-1), lambda output, ideal: random.permutation(ideal))]
    directions = {}
    for key, value in best.items():
        ways = {value > other[key] for other in spoilt if abs(value - other[key]) > 1e-5 * abs(value) + 1e-9}
        directions[key] = ways.pop() if len(ways) == 1 else None
    return directions


def _loss_name(loss: Any) -> str:
    name = getattr(loss, "__name__", None) or type(loss).__name__
    return f"{name}(from_logits=True)" if loss_setting(loss, "from_logits") else name
