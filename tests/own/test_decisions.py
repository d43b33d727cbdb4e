"""What the user leaves out is decided from how the model behaves."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from actlib.rows import parse_row

X = np.random.default_rng(0).normal(size=(120, 3)).astype("float32")
BITS, CLASSES = (X[:, 0] > 0).astype(int), np.digitize(X[:, 0], [-0.5, 0.5])
BINARY, SPARSE = "BinaryCrossentropy", "SparseCategoricalCrossentropy"
LOGITS = "(from_logits=True)"


def ending_in(width, last=lambda z: z):
    def build(activation):
        inputs = keras.Input((3,))
        return keras.Model(inputs, last(layers.Dense(width)(layers.Dense(4, activation())(inputs))))

    return build


class DeclaresItsActivationLast(keras.Model):
    def __init__(self, activation):
        super().__init__()
        self.last, self.first, self.activation = layers.Dense(1, "sigmoid"), layers.Dense(4), activation()

    def call(self, x):
        return self.last(self.activation(self.first(x)))


@pytest.mark.parametrize(
    ("build", "y", "loss"),
    [
        (ending_in(1), BITS, BINARY + LOGITS),
        (ending_in(1), BITS.astype(bool), BINARY + LOGITS),
        (ending_in(1, keras.ops.sigmoid), BITS, BINARY),
        (ending_in(1, layers.Lambda(tf.sigmoid)), BITS + 1, BINARY),
        (ending_in(1, keras.ops.hard_sigmoid), np.array(["cat", "dog"])[BITS], BINARY),
        (DeclaresItsActivationLast, BITS, BINARY),
        (ending_in(3), CLASSES, SPARSE + LOGITS),
        (ending_in(3, keras.ops.log_softmax), CLASSES[:, None], SPARSE + LOGITS),
        (ending_in(3, keras.ops.softmax), 10 * CLASSES + 5, SPARSE),
        (ending_in(3, keras.ops.softmax), np.eye(3)[CLASSES], "CategoricalCrossentropy"),
        (ending_in(3), X > 0, BINARY + LOGITS),
        (ending_in(1), CLASSES, "MeanSquaredError"),
        (ending_in(3), X, "MeanSquaredError"),
    ],
)
def test_the_loss_fits_the_output_and_the_targets_whatever_the_first_row_is(task, build, y, loss):
    described = task(build, (X, y), "sigmoid").decisions.described
    assert described["loss"] == loss
    assert described["metric"] == ("rmse (lower is better)" if "Error" in loss else "accuracy (higher is better)")


@pytest.mark.parametrize("y", [BITS + 1, 2 * BITS - 1, np.array(["no", "yes"])[BITS]])
def test_two_labels_are_numbered_for_binary_cross_entropy(run, y):
    options = {"loss": "binary_crossentropy", "optimizer": keras.optimizers.Adam(0.1), "epochs": 5}
    assert run(ending_in(1, keras.ops.sigmoid), (X, y), **options)["accuracy"] > 85


def cosine_distance(y, predicted):
    return 1 + keras.losses.cosine_similarity(y, predicted)


def loss_avoided(y, predicted):
    return -tf.abs(y - predicted)


@pytest.mark.parametrize(
    ("y", "width", "metric", "higher_is_better"),
    [
        (X, 3, cosine_distance, False),
        (X, 3, loss_avoided, True),
        (X, 3, "cosine_similarity", True),
        (BITS, 1, "false_positives", False),
        (BITS, 1, keras.metrics.SensitivityAtSpecificity(0.9), True),
        (BITS, 1, "loss", False),
        (CLASSES, 3, keras.metrics.MeanIoU(3), True),
        (CLASSES, 3, keras.metrics.SparseTopKCategoricalAccuracy(1), True),
    ],
)
def test_a_metrics_direction_is_measured_and_not_read_from_its_name(task, y, width, metric, higher_is_better):
    assert task(ending_in(width), (X, y), metric=metric).criterion.higher_is_better is higher_is_better


@pytest.mark.parametrize(
    ("build", "y", "options", "message"),
    [
        (ending_in(1), BITS + 1, {}, "classes or amounts"),
        (ending_in(1, keras.ops.tanh), BITS, {}, "neither probabilities nor logits"),
        (ending_in(1, keras.ops.softmax), BITS, {}, "softmax"),
        (ending_in(2), CLASSES, {}, "2 units, one for each class, but y has 3"),
        (ending_in(1), np.array(list("abc"))[CLASSES], {}, "3 classes"),
        (ending_in(2), X[:, 0], {"loss": "mse"}, "shape"),
        (ending_in(1), X[:, 0], {"metric": "accuracy"}, "Accuracy is for classes"),
        (ending_in(1), X[:, 0], {"metric": lambda y, p: p - y}, "higher_is_better"),
        (ending_in(1), BITS, {"metric": "nope"}, "nope"),
        (ending_in(1), BITS, {"class_weight": {2: 1}}, "the classes are"),
        (lambda activation: keras.Sequential([layers.Dense(1)]), BITS, {}, "never calls"),
    ],
)
def test_what_is_ambiguous_or_does_not_fit_is_asked_about(task, build, y, options, message):
    with pytest.raises(ValueError, match=message):
        task(build, (X, y), **options)


def test_a_regulariser_is_not_taken_for_the_whole_loss(task):
    def build(activation):
        (model := keras.Sequential([layers.Dense(4, activation(), kernel_regularizer="l2"), layers.Dense(1)])).compile()
        return model

    assert task(build, (X, BITS)).decisions.described["loss"] == BINARY + LOGITS


def test_a_loss_that_is_told_wrongly_of_logits_is_noted(task):
    assert "from_logits=False" in task(ending_in(1), (X, BITS), loss="binary_crossentropy").data.notes[0]


def test_rows_whose_outputs_differ_in_kind_are_refused(task):
    made = task(lambda activation: keras.Sequential([layers.Dense(1, activation())]), (X, BITS), "sigmoid")
    with pytest.raises(ValueError, match="one loss cannot serve both"):
        made.define(parse_row("relu"))


def test_deciding_leaves_the_users_random_state_as_it_was(task):
    def draws(between):
        keras.utils.set_random_seed(5)
        between()
        return random.random(), np.random.random(), float(tf.random.normal(()))

    pipelines = [tf.data.Dataset.from_tensor_slices((X[part], BITS[part])) for part in (slice(80), slice(80, None))]
    assert draws(lambda: task(ending_in(1), pipelines[0], test_data=pipelines[1])) == draws(lambda: None)
