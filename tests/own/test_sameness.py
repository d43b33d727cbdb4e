"""A run is reused only if it is known to be the same computation."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import actlib
from actlib.own.code import code_fingerprint
from actlib.rows import parse_row
from actlib.tasks.task import UNKNOWN

X = np.random.default_rng(0).normal(size=(80, 3)).astype("float32")
Y = (X[:, 0] > 0).astype("int64")


def model(activation, middle=lambda x: x, skip=0, **compiled):
    tensors = [keras.Input((3,))]
    for _ in range(2):
        tensors.append(layers.Dense(3, activation())(middle(tensors[-1])))
    built = keras.Model(tensors[0], layers.Dense(1, "sigmoid")(tensors[skip] + tensors[-1]))
    if compiled:
        built.compile(**{"optimizer": "adam", "loss": "binary_crossentropy", **compiled})
    return built


class Shift(layers.Layer):
    def __init__(self, by):
        super().__init__()
        self.by = by

    def call(self, x, training=False):
        return x + self.by if training else x


class Decay(keras.callbacks.Callback):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def on_epoch_end(self, epoch, logs=None):
        self.model.optimizer.learning_rate.assign(self.model.optimizer.learning_rate * self.factor(epoch))


def pretrained(k):
    base = keras.Sequential([keras.Input((3,)), layers.Dense(3, kernel_initializer="ones")])
    base.layers[0].bias.assign([0, 0, 1e-6 * k])
    return {"build": lambda activation: model(activation, base)}


def registered(k):
    actlib.register("leaky_relu", lambda x: tf.minimum(x, 1e4 + k))
    return {}


def pipeline(change):
    data = change(tf.data.Dataset.from_tensor_slices((X[:60], Y[:60])).shuffle(60))
    return {"data": data, "validation_data": (X[60:], Y[60:])}


def generator(k):
    def pairs():
        return ((x + np.random.normal(0, 0.1 + k, 3), y) for x, y in zip(X[:60], Y[:60], strict=True))

    spec = tf.TensorSpec([3]), tf.TensorSpec([], tf.int64)
    return {"data": lambda: tf.data.Dataset.from_generator(pairs, output_signature=spec), "test_data": (X[60:], Y[60:])}


def looked_up(k):
    def middle(x):
        numbers = layers.IntegerLookup(vocabulary=[0, 1 + k])(keras.ops.cast(x, "int64"))
        return x + keras.ops.cast(numbers, "float32")

    return {"build": lambda a: model(a, middle)}


EDITS = {
    "a constant in a Lambda": lambda k: {"build": lambda a: model(a, layers.Lambda(lambda x: x / (255 + k)))},
    "a constant of training in a layer": lambda k: {"build": lambda a: model(a, Shift(k))},
    "a constant in a loss": lambda k: {"loss": lambda y, p: (y - p) ** (2 + 2 * k)},
    "an option": lambda k: {"build": lambda a: model(lambda: a(slope=0.1 + k))},
    "a fixed ReLU": lambda k: {"build": lambda a: model(a, a() if k else layers.ReLU())},
    "a skip connection": lambda k: {"build": lambda a: model(a, skip=k)},
    "an initialiser": lambda k: {
        "build": lambda a: model(a, layers.Dense(3, kernel_initializer=["orthogonal", "he_normal"][k]))
    },
    "a dropout rate": lambda k: {"build": lambda a: model(a, layers.Dropout(0.1 + k / 10))},
    "a dropout seed": lambda k: {"build": lambda a: model(a, layers.Dropout(0.1, seed=k))},
    "a vocabulary": looked_up,
    "pretrained weights": pretrained,
    "a registered function": registered,
    "a threshold": lambda k: {"metric": keras.metrics.Recall(thresholds=0.5 - k / 10)},
    "a curve": lambda k: {"metric": keras.metrics.AUC(curve=["ROC", "PR"][k])},
    "a compiled rate": lambda k: {"build": lambda a: model(a, optimizer=keras.optimizers.Adam(0.01 + k))},
    "a schedule": lambda k: {"optimizer": keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(0.1, 9 + k))},
    "a callback's option": lambda k: {"callbacks": [keras.callbacks.EarlyStopping(patience=k)]},
    "a callback's code": lambda k: {"callbacks": [Decay((lambda epoch: 0.9) if k else (lambda epoch: 0.8))]},
    "class weights": lambda k: {"class_weight": {1: 2 + k}},
    "sample weights": lambda k: {"data": (X, Y, 1 + k * Y)},
    "a pipeline's batches": lambda k: pipeline(lambda data: data.batch(20 + k)),
    "its augmentation": lambda k: pipeline(lambda data: data.map(lambda x, y: (x + tf.random.normal([3], k), y), 2)),
    "a generator": generator,
}


@pytest.fixture
def identity(task):
    def of(build=model, data=(X, Y), **options):
        made = task(build, data, "leaky_relu", **options)
        return made.data.fingerprint, made.define(parse_row("leaky_relu"))

    yield of
    tf.random.set_seed(None)


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_noticed_and_no_edit_is_not(identity, edit):
    (data, before), (same_data, same), (edited_data, edited) = (identity(**EDITS[edit](k)) for k in (0, 0, 1))
    assert (same_data, before.difference(same)) == (data, None)
    assert edited_data != data or "changed" in before.difference(edited)


def test_a_class_with_annotations_may_move_within_its_file():
    def fingerprint(line, patience):
        script = {"__name__": "__main__"}
        exec("\n" * line + f"class Stop:\n    patience: int = {patience}", script)
        return code_fingerprint(script["Stop"])

    assert fingerprint(1, 3) == fingerprint(9, 3) != fingerprint(1, 4)


def test_python_inside_the_graph_cannot_be_known(identity):
    def middle(x):
        return layers.Lambda(lambda x: tf.ensure_shape(tf.py_function(tf.sin, [x], x.dtype), x.shape), (3,))(x)

    _, definition = identity(lambda activation: model(activation, middle))
    assert UNKNOWN in definition.parts.values()
    assert "cannot be known" in definition.difference(definition)


def test_rows_have_one_function_only_if_they_compute_the_same(task):
    actlib.register("mine", tf.nn.relu)
    made, rows = task(model, (X, Y)), ["relu", "mine", "leaky_relu(slope=0)", "prelu(slope=0)", "relu6"]
    functions = [made.define(parse_row(row)).function for row in rows]
    assert [functions.index(function) for function in functions] == [0, 0, 0, 3, 4]
