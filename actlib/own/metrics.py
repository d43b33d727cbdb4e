"""Gives each metric what it expects: probabilities for logits, and a column for each class for class numbers."""

import re
from typing import Any

import keras
import tensorflow as tf
from keras import metrics

from actlib import internals
from actlib.errors import UserError

from .outputs import Output

ACCURACIES = {
    "classes": metrics.SparseCategoricalAccuracy,
    "one-hot": metrics.CategoricalAccuracy,
    "binary": metrics.BinaryAccuracy,
}
IN_PERCENT = (*ACCURACIES.values(), metrics.TopKCategoricalAccuracy, metrics.SparseTopKCategoricalAccuracy)
OF_CLASS_NUMBERS = (
    metrics.SparseCategoricalAccuracy,
    metrics.SparseTopKCategoricalAccuracy,
    metrics.SparseCategoricalCrossentropy,
)
WEIGHTS_OF_RECALL = {metrics.Precision: 0, metrics.F1Score: 0.5, metrics.Recall: 1}
OF_RAW_SCORES = (metrics.Hinge, metrics.SquaredHinge, metrics.CategoricalHinge)
# Keras's AUC sorts scores into evenly spaced bins, and its default 200 lose most of a rare class's in the first few.
AUC_BINS = 8000


class Adapted(keras.Metric):
    """One of the user's metrics, for one output. A metric of the user's own gets what it would under `fit`."""

    def __init__(self, given: Any, output: Output) -> None:
        super().__init__(name=metric_name(given))
        self.output, self.is_named = output, isinstance(given, str)
        self.inner = _metric(given, output)

    @property
    def is_percent(self) -> bool:
        return isinstance(self.inner, IN_PERCENT)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        if _is_from_keras(self.inner):
            y_true, y_pred, sample_weight = self._as_expected(y_true, y_pred, sample_weight)
        self.inner.update_state(y_true, y_pred, sample_weight=sample_weight)

    def result(self) -> Any:
        return self.inner.result()

    def reset_state(self) -> None:
        self.inner.reset_state()

    def _as_expected(self, y: Any, scores: Any, weights: Any) -> tuple[Any, Any, Any]:
        inner, output, width = self.inner, self.output, self.output.range.width
        if output.kind == "values" and not isinstance(inner, metrics.R2Score):
            return y, scores, weights
        # From here on there is a line for each example, or for each token of a sequence.
        lines = tf.shape(scores)[: max(1, len(scores.shape) - 1)] if output.range.shape else tf.shape(scores)
        masks = [internals.mask_of(scores), weights]
        masks += [] if output.ignored is None else [tf.reshape(y, lines) != output.ignored]
        weights = None
        for mask in (tf.cast(mask, tf.float32) for mask in masks if mask is not None):
            mask = tf.reshape(mask, [lines[0], -1])
            mask = tf.reshape(tf.broadcast_to(mask, [lines[0], tf.reduce_prod(lines[1:])]), [-1])
            weights = mask if weights is None else weights * mask
        scores = tf.reshape(tf.cast(scores, tf.float32), [-1, width])
        y = tf.reshape(tf.cast(y, tf.float32), [-1] if output.kind == "classes" else [-1, width])
        if output.kind == "values":
            return y - output.centre, scores - output.centre, weights  # Or R²'s sums cancel in float32.

        if isinstance(inner, metrics.AUC) and not _takes_logits(inner):
            scores = self._for_ranking(scores)
        elif output.are_logits and not _takes_logits(inner):
            scores = tf.sigmoid(scores) if output.kind == "binary" else tf.nn.softmax(scores)
        if output.kind == "binary":
            return y, scores, weights
        if output.kind == "classes":
            y = y if output.ignored is None else tf.where(y == output.ignored, 0.0, y)
            if isinstance(inner, OF_CLASS_NUMBERS) or getattr(inner, "sparse_y_true", False):
                return y, tf.argmax(scores, -1) if getattr(inner, "sparse_y_pred", False) else scores, weights
            y = tf.one_hot(tf.cast(y, tf.int32), width)
        if width == 2 and _is_of_one_class(inner):  # As in scikit-learn, the second class is the positive one.
            return y[:, 1:], scores[:, 1:], weights
        is_elementwise = hasattr(inner, "thresholds") and weights is not None
        return y, scores, weights[:, None] if is_elementwise else weights

    def _for_ranking(self, scores: tf.Tensor) -> tf.Tensor:
        """Within 0 and 1, in the same order."""
        output = self.output
        if output.are_logits and output.kind != "binary":
            scores = tf.nn.softmax(scores)
        if output.range.is_probability or (output.are_logits and output.kind != "binary"):
            if not self.is_named:
                return scores
            scores = tf.math.log(scores) - tf.math.log1p(-tf.minimum(scores, 1))
        # On this scale a bin spans a 400th of a logit's size, whether that is 0.05 or 500.
        return 0.5 + tf.asinh(30 * tf.clip_by_value(scores, -990, 990)) / 22 if self.is_named else tf.sigmoid(scores)


class _ClassMean(metrics.F1Score):
    """Precision, recall or F1 of the likeliest class. As in scikit-learn, the mean is over the classes that occur."""

    def __init__(self, weight_of_recall: float) -> None:
        super().__init__()
        self.weight_of_recall = weight_of_recall

    def result(self) -> tf.Tensor:
        right, missed, wrong = self.true_positives, self.false_negatives, self.false_positives
        errors = self.weight_of_recall * missed + (1 - self.weight_of_recall) * wrong
        return _mean_where(right + missed + wrong > 0, tf.math.divide_no_nan(right, right + errors))


class _ClassMeanAUC(metrics.AUC):
    """The mean over the classes that have examples both for and against them."""

    def result(self) -> tf.Tensor:
        hits, alarms = tf.convert_to_tensor(self.true_positives), tf.convert_to_tensor(self.false_positives)
        areas = tf.reduce_sum((alarms[:-1] - alarms[1:]) * (hits[:-1] + hits[1:]) / 2, 0)
        pairs = hits[0] * alarms[0]  # The lowest threshold lets everything through.
        return _mean_where(pairs > 0, tf.math.divide_no_nan(areas, pairs))


def _mean_where(counts: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    counts = tf.cast(counts, values.dtype)
    return tf.math.divide_no_nan(tf.reduce_sum(counts * values), tf.reduce_sum(counts))


def _metric(given: Any, output: Output) -> keras.Metric:
    if (isinstance(given, str) and given.lower() in ("accuracy", "acc")) or type(given) is metrics.Accuracy:
        if output.kind == "values":
            raise UserError("Accuracy is for classes, and y holds other numbers. Choose another metric, such as 'mae'.")
        return ACCURACIES[output.kind]()
    try:
        metric = metrics.RootMeanSquaredError() if given == "rmse" else metrics.get(given)
    except (ValueError, TypeError) as error:
        raise UserError(f"Keras does not know the metric {given!r}.") from error
    if not isinstance(metric, keras.Metric):
        return metrics.MeanMetricWrapper(_with_matching_ranks(metric) if _is_own(metric) else metric)
    has_classes = output.kind in ("classes", "one-hot") and output.range.width > 2
    if isinstance(given, str) and isinstance(metric, metrics.AUC):
        several = has_classes or (output.kind == "binary" and output.range.width > 1)
        width = output.range.width
        return _ClassMeanAUC(AUC_BINS, multi_label=True, num_labels=width) if several else metrics.AUC(AUC_BINS)
    if isinstance(given, str) and has_classes and type(metric) in WEIGHTS_OF_RECALL:
        return _ClassMean(WEIGHTS_OF_RECALL[type(metric)])
    has_one_column = output.kind == "binary" or (isinstance(given, str) and not has_classes)
    if isinstance(metric, metrics.FBetaScore) and metric.threshold is None and has_one_column:
        metric.threshold = 0.5  # Without one, the only column would always count as predicted.
    return metric


def _with_matching_ranks(function: Any) -> Any:
    """A y of shape (n,) against outputs of (n, 1) would broadcast to n x n. Keras guards a loss, but not a metric."""

    def matched(y: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        lacks_axis = len(y.shape) == len(outputs.shape) - 1 and outputs.shape[-1] == 1
        return function(y[..., None] if lacks_axis else y, outputs)

    return matched


def metric_name(given: Any) -> str:
    if isinstance(given, str):
        return "accuracy" if given.lower() in ("accuracy", "acc") else given
    if not isinstance(given, keras.Metric):
        return re.sub(r"\W", "", getattr(given, "__name__", None) or getattr(given, "name", None) or "metric")
    # Keras numbers its default names, so a notebook's second call would have another metric than its first.
    is_numbered = re.fullmatch(rf"{type(given).__name__}\d+", given.name.replace("_", ""), re.IGNORECASE)
    return given.name.rpartition("_")[0] if is_numbered else given.name


def _is_own(thing: Any) -> bool:
    return not getattr(thing, "__module__", "").startswith("keras.")


def _is_from_keras(metric: keras.Metric) -> bool:
    if type(metric) is metrics.MeanMetricWrapper:
        return not _is_own(internals.wrapped_function(metric))
    return isinstance(metric, _ClassMean | _ClassMeanAUC) or not _is_own(metric)


def _takes_logits(metric: keras.Metric) -> bool:
    """Keras's way to say so is `from_logits`, or a threshold that no probability could have."""
    config = metric.get_config()
    thresholds = [t for t in tf.nest.flatten([config.get("threshold"), config.get("thresholds")]) if t is not None]
    is_outside = not isinstance(metric, metrics.AUC) and any(not 0 < threshold < 1 for threshold in thresholds)
    return isinstance(metric, OF_RAW_SCORES) or config.get("from_logits", False) or is_outside


def _is_of_one_class(metric: keras.Metric) -> bool:
    if isinstance(metric, metrics.FBetaScore):
        return metric.threshold is not None and metric.average is None
    is_told = getattr(metric, "class_id", None) is not None or getattr(metric, "multi_label", False)
    return hasattr(metric, "thresholds") and not is_told
