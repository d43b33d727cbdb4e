from functools import partial

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers, ops
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

import actlib
from actlib.training.diagnostics import SAMPLE, Probe

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(64, 4)).astype("float32")


def probe(model, x):
    return Probe(model, lambda x: tf.reduce_sum(model(x)))(x)


def stack(*chain, shape=(4,)):
    return keras.Sequential([keras.Input(shape), *chain])


def with_dead(count, kind=layers.Dense, **options):
    """Four units, of which `count` never fire and the others always do."""
    return kind(4, bias_initializer=keras.initializers.Constant([-99.0] * count + [99.0] * (4 - count)), **options)


def graph(function):
    inputs = keras.Input((1,))
    return keras.Model(inputs, function(layers.Dense(4)(inputs)))


class Block(layers.Layer):
    def __init__(self, bend=None):
        super().__init__()
        self.dense, self.bend = layers.Dense(4), bend

    def call(self, x):
        return self.bend(self.dense(x)) if self.bend else tf.nn.relu(self.dense(x))


@pytest.mark.parametrize(
    ("chain", "dead", "saturated"),
    [
        (lambda: [layers.Dense(4, "relu")], 0.25, 0),
        (lambda: [layers.Dense(4), layers.ReLU()], 0.25, 0),
        (lambda: [layers.Dense(4), layers.Lambda(lambda x: tf.maximum(x, 0))], 0.25, 0),
        (lambda: [graph(ops.relu)], 0.25, 0),
        (lambda: [Block()], 0.25, 0),
        (lambda: [Block(tf.nn.tanh)], 0, 0.5),
        (lambda: [Block(layers.ReLU())], 0.25, 0),
        (lambda: [keras.Sequential([layers.Dense(4, actlib.Tanh())])], 0, 0.5),
    ],
)
def test_diagnostics_match_a_hand_computation(chain, dead, saturated):
    model, x = stack(*chain(), shape=(1,)), np.linspace(-1, 1, 10, dtype="float32")[:, None]
    model.set_weights([np.ones((1, 4)), np.array([-6, 0, 0, 6])])
    model(x)
    before = [set(vars(layer)) for layer in model.layers]
    (reading,) = probe(model, x).values()
    inputs = x + np.array([-6, 0, 0, 6])
    y, slope = (np.maximum(inputs, 0), 1.0 * (inputs > 0)) if dead else (np.tanh(inputs), np.cosh(inputs) ** -2)
    expected = {"dead": dead, "saturated": saturated, "mean": y.mean(), "variance": y.var()}
    assert reading.figures == pytest.approx(expected | {"gradient_norm": np.linalg.norm(slope)}, 1e-5, 1e-6)
    np.testing.assert_allclose(np.sort(reading.outputs), np.sort(y.ravel()), atol=1e-6)
    assert [set(vars(layer)) for layer in model.layers] == before


@pytest.mark.parametrize("function", [tf.nn.gelu, partial(tf.nn.gelu, approximate=True), tf.nn.silu, ops.hard_silu])
def test_a_formula_in_a_layers_code_is_measured_whole(function):
    class Written(layers.Layer):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(4)

        def call(self, x):
            return x + function(self.dense(x))

    model = stack(block := Written())
    (reading,) = probe(model, X).values()
    assert reading.figures["mean"] == pytest.approx(np.mean(function(block.dense(X))), abs=1e-6)


FIRST = {"kind": layers.Conv1D, "kernel_size": 1, "data_format": "channels_first"}


@pytest.mark.parametrize(
    "chain",
    [
        lambda: [with_dead(2, activation="relu", **FIRST)],
        lambda: [with_dead(2, **FIRST), layers.BatchNormalization(axis=1), layers.Dropout(0.1), layers.ReLU()],
        lambda: [with_dead(2, **FIRST), layers.Permute((2, 1)), layers.ReLU()],
        lambda: [with_dead(0, **FIRST), layers.Rescaling(0.0), with_dead(2), layers.ReLU()],
        lambda: [layers.TimeDistributed(with_dead(2, activation="relu"))],
    ],
)
def test_dead_units_are_found_in_any_layout(chain):
    (reading,) = probe(stack(*chain(), shape=(4, 4)), X.reshape(-1, 4, 4)).values()
    assert reading.figures["dead"] == 0.5


@settings(max_examples=6)
@given(st.lists(st.integers(0, 4), min_size=2, max_size=3))
def test_one_activation_after_several_layers_counts_the_units_of_each(counts):
    inputs, shared = keras.Input((4,)), layers.ReLU()
    model = keras.Model(inputs, layers.Add()([shared(with_dead(count)(inputs)) for count in counts]))
    (reading,) = probe(model, X).values()
    assert reading.figures["dead"] == pytest.approx(np.mean(counts) / 4)


def test_a_unit_of_a_shared_layer_is_dead_only_if_no_call_wakes_it():
    inputs, shared = keras.Input((1,)), layers.Dense(4, "relu")
    model = keras.Model(inputs, shared(inputs) + shared(-inputs))
    model.set_weights([np.array([[1, -1, -1, 0]]), np.array([0, 0, 0, -1])])
    (reading,) = probe(model, np.ones((5, 1), "float32")).values()
    assert (reading.figures["dead"], reading.figures["mean"]) == (0.25, 3 / 8)


@pytest.mark.parametrize("chain", [lambda: [layers.Dense(2, "relu")], lambda: [layers.Dense(2), layers.ReLU()]])
def test_masked_steps_do_not_count(chain):
    model = stack(layers.Embedding(2, 2, mask_zero=True), *chain(), shape=(3,))
    model.set_weights([np.array([[5, 5], [2, -1]]), np.eye(2), np.zeros(2)])
    (reading,) = probe(model, np.array([[1, 1, 0], [1, 0, 0]])).values()
    assert (reading.figures["dead"], reading.figures["mean"]) == (0.5, 1)


def test_a_learnt_shape_is_the_mean_over_channels():
    model = stack(layers.Dense(2), prelu := actlib.get("prelu", per_channel=True), layers.Dense(200, "tanh"))
    prelu.set_weights([np.array([0.25, 0.75])])
    learnt, fixed = probe(model, X).values()
    x, y = np.array(learnt.shape)
    np.testing.assert_allclose(y, np.where(x > 0, x, x / 2), atol=1e-4)
    assert (learnt.theta, fixed.theta, fixed.shape) == ([0.25, 0.75], [], [])
    assert len(fixed.outputs) == SAMPLE


@pytest.mark.parametrize("loop", [tf.map_fn, tf.vectorized_map])
def test_what_has_no_reading_is_listed_with_the_reason(loop):
    class Loop(layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.bend = layers.ReLU(name="bend")

        def call(self, x):
            return loop(self.bend, x)

    model = stack(layers.GRU(4, name="gru"), Loop(name="loop"), layers.Dense(2, relu, name="out"), shape=(4, 4))
    measure = Probe(model, lambda x: tf.reduce_sum(model(x)))
    assert measure(X.reshape(-1, 4, 4)) == {}
    assert measure.skipped == {
        "gru": "recurrent layer",
        "loop/bend": "inside a loop, a branch or a function of its own",
        "out": "not element-wise",
    }


def relu(x):
    return tf.nn.softmax(x)


def test_weights_seeds_metrics_and_recurrent_state_are_left_alone():
    inputs = keras.Input((4, 4), batch_size=8)
    x = layers.Dense(4, "relu", kernel_regularizer="l2")(layers.LSTM(4, stateful=True)(inputs))
    x = layers.Dropout(0.5)(layers.BatchNormalization()(x, training=True), training=True)
    model = keras.Model(inputs, [layers.Dense(1)(x), layers.Dense(1)(x)])
    model.compile("sgd", ["mse", "mae"])
    data = X.reshape(-1, 4, 4), (X[:16, :1], X[:16, 1:2])
    model.fit(*data, batch_size=8, verbose=0)
    before = [variable.numpy() for variable in (*model.variables, *model.metrics_variables)]
    callback = actlib.Diagnostics(data, log_dir=None)
    callback.set_model(model)
    callback.on_train_begin()
    callback.on_epoch_end(0)
    assert len(callback.table) == 1
    np.testing.assert_equal([variable.numpy() for variable in (*model.variables, *model.metrics_variables)], before)


def test_the_callback_measures_any_fit_and_changes_nothing(tmp_path):
    x, y = RANDOM.normal(size=(40, 5, 3)), RANDOM.normal(size=40)
    callback, weights = actlib.Diagnostics((x, y), tmp_path), []
    for callbacks in ([callback], []):
        keras.utils.set_random_seed(0)
        chain = [layers.LSTM(4, name="lstm"), layers.Dense(8, "relu", name="hidden"), layers.Dropout(0.5)]
        model = keras.Sequential([*chain, layers.Dense(1)])
        model.compile("adam", "mse")
        model.fit(x, y, epochs=2, verbose=0, callbacks=callbacks, shuffle=False)
        weights.append(model.get_weights()[-2])
    np.testing.assert_array_equal(*weights)
    assert callback.table[["epoch", "layer"]].to_numpy().tolist() == [[1, "hidden"], [2, "hidden"]]
    assert callback.skipped == {"lstm": "recurrent layer"}
    (file,) = tmp_path.glob("events.out.*")
    tags = {value.tag for event in EventFileLoader(str(file)).Load() for value in event.summary.value}
    assert {"dead/hidden", "saturated/hidden", "gradient_norm/hidden", "outputs/hidden"} <= tags


def test_a_loss_that_only_a_train_step_knows_gives_no_gradient_norm():
    class Own(keras.Sequential):
        def train_step(self, data):
            return {"loss": tf.reduce_mean(self(data[0]))}

    model, callback = Own([with_dead(1, activation="relu")]), actlib.Diagnostics((X, X), log_dir=None)
    model.compile()
    model.fit(X, X, verbose=0, callbacks=[callback])
    assert callback.table.dead[0] == 0.25
    assert np.isnan(callback.table.gradient_norm[0])


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return X[index * 32 : index * 32 + 32], np.zeros(32)


@pytest.mark.parametrize(
    ("data", "weight"),
    [
        (Batches, 1),
        (lambda: (Batches()[index] for index in range(2)), 1),
        (lambda: tf.data.Dataset.from_tensor_slices((X, np.zeros(64))).batch(32), 1),
        (lambda: (pd.DataFrame(X), pd.Series(np.zeros(64))), 1),
        (lambda: (X, np.zeros(64), np.full(64, 3.0)), 3),
    ],
)
def test_the_callback_takes_what_fit_takes(data, weight):
    model, callback = stack(layers.Dense(1, "tanh")), actlib.Diagnostics(data(), log_dir=None, examples=32)
    model.compile(keras.optimizers.SGD(0.0), "mse")
    model.fit(X, X[:, 0], verbose=0, callbacks=[callback])
    y = model(X[:32]).numpy()
    assert callback.table.gradient_norm[0] == pytest.approx(weight * np.linalg.norm(2 * y * (1 - y**2) / 32), 1e-4)


@pytest.mark.parametrize("data", [X, (X,), (X, None), None, iter([]), tf.data.Dataset.range(4).batch(2)])
def test_data_without_targets_is_refused(data):
    with pytest.raises(actlib.UserError, match="inputs and targets"):
        actlib.Diagnostics(data)
