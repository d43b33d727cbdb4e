import itertools
import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

import actlib
from actlib.activations import maker
from actlib.data.feeds import Arrays
from actlib.errors import UserError
from actlib.models.mlp import mlp
from actlib.settings import Training
from actlib.training.checkpoint import Checkpoint
from actlib.training.diagnostics import Probe
from actlib.training.loop import Loop
from actlib.training.summaries import Summaries
from actlib.training.supervised import Objective, Supervised

RANDOM = np.random.default_rng(0)
DATA = Arrays(RANDOM.integers(256, size=(50, 4, 4), dtype="uint8"), RANDOM.integers(10, size=50))


def learner(model, epochs=3, rate=0.001, l2=1e-4):
    splits = {"train": DATA, "eva": DATA[:20], "test": DATA[20:]}
    return Supervised(model, Objective.of_classifier(rate, l2), splits, Training(epochs=epochs, batch_size=16), seed=0)


def run(folder, learner, progress=lambda *_: None):
    folder.mkdir(exist_ok=True)
    return Loop(learner, Checkpoint(folder / "checkpoint"), Summaries(folder), progress).run(folder)


def test_the_tuned_step_follows_plain_keras_with_l2_on_kernels_and_biases():
    tuned = learner(mlp(maker("elu"), [32, 16], shape=(4, 4)))
    l2 = {"kernel_regularizer": keras.regularizers.L2(5e-5), "bias_regularizer": keras.regularizers.L2(5e-5)}
    dense = [keras.layers.Dense(width, name, **l2) for width, name in [(32, "elu"), (16, "elu"), (10, "softmax")]]
    plain = keras.Sequential([keras.Input((16,)), *dense])
    plain.set_weights(tuned.model.get_weights())
    plain.compile(keras.optimizers.Adam(0.001), "sparse_categorical_crossentropy")
    tuned.begin(0)
    for epoch in range(5):
        list(tuned.train(epoch))
        for x, y in DATA.batches(16, (0, epoch)):
            plain.train_on_batch(x.reshape(-1, 16) / 255, y)
    for ours, theirs in zip(tuned.model.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-6)


def test_a_seed_gives_every_activation_the_same_uniform_start():
    relu, poly, other = (mlp(maker(name), [64], seed=seed) for name, seed in [("relu", 1), ("poly3", 1), ("relu", 2)])
    for name, part in itertools.product(["hidden1", "output"], [0, 1]):
        first, second, third = (model.get_layer(name).get_weights()[part] for model in (relu, poly, other))
        assert (first == second).all()
        assert (first != third).any()
        assert 0.05 < np.abs(first).max() <= 0.1


def with_dropout():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    stack = [layers.Flatten(), layers.BatchNormalization(), layers.Dense(32, actlib.PReLU()), layers.Dropout(0.5)]
    return learner(keras.Sequential([keras.Input((4, 4)), *stack, layers.Dense(10, "softmax")]), epochs=4, rate=0.03)


def test_an_interrupted_run_ends_with_the_numbers_of_an_unbroken_one(tmp_path):
    def interrupt(done, line):
        if done > 0.6:
            raise KeyboardInterrupt

    whole, resumed, seen = with_dropout(), with_dropout(), []
    expected = run(tmp_path / "whole", whole)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "cut", with_dropout(), interrupt)
    found = run(tmp_path / "cut", resumed, lambda done, line: seen.append(done))
    assert min(seen) > 0.5
    assert [line["eva_loss"] for line in found.history] == [line["eva_loss"] for line in expected.history]
    for ours, theirs in zip(resumed.model.get_weights(), whole.model.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_the_best_epoch_on_eva_is_the_one_that_is_saved_and_tested(tmp_path):
    scripted, scores, snapshots = learner(mlp(maker("relu"), [8], shape=(4, 4)), rate=0.1), iter([10, 30, 20]), []

    def evaluate():
        snapshots.append(scripted.model.get_weights()[0])
        return {"train_loss": 1, "eva_loss": 1, "eva_accuracy": next(scores)}

    scripted.evaluate = evaluate
    outcome = run(tmp_path, scripted)
    saved = keras.saving.load_model(tmp_path / "best.keras")
    assert (outcome.best_epoch, outcome.scores.metrics["eva_accuracy"]) == (2, 30)
    np.testing.assert_array_equal(saved.get_weights()[0], snapshots[1])
    right = np.mean(np.argmax(saved(DATA.x[20:]), 1) == DATA.y[20:])
    assert outcome.scores.metrics["test_accuracy"] == pytest.approx(100 * right, abs=1e-3)


def test_a_diverged_run_stops_at_once(tmp_path):
    outcome = run(tmp_path, learner(mlp(maker("chebyshev3"), [8] * 8, shape=(4, 4), init_scale=10)))
    assert outcome.scores is None
    assert [math.isfinite(line["train_loss"]) for line in outcome.history] == [False]


def test_a_cut_checkpoint_is_named(tmp_path):
    run(tmp_path, with_dropout())
    (latest := tmp_path / "checkpoint" / "latest").write_bytes(latest.read_bytes()[:-5])
    with pytest.raises(UserError, match="latest cannot be loaded"):
        run(tmp_path, with_dropout())


@pytest.mark.parametrize(
    ("layers", "dead", "saturated"),
    [
        (lambda: [keras.layers.Dense(4, "relu")], 0.25, 0),
        (lambda: [keras.layers.Dense(4), keras.layers.ReLU()], 0.25, 0),
        (lambda: [keras.Sequential([keras.layers.Dense(4, actlib.Tanh())])], 0, 0.5),
    ],
)
def test_diagnostics_match_a_hand_computation(layers, dead, saturated):
    model, x = keras.Sequential([keras.Input((1,)), *layers()]), np.linspace(-1, 1, 10, dtype="float32")[:, None]
    model.set_weights([np.ones((1, 4)), np.array([-6, 0, 0, 6])])
    model(x)
    before = model.get_config()
    (reading,) = Probe(model, lambda x: tf.reduce_sum(model(x)))(x).values()
    inputs = x + np.array([-6, 0, 0, 6])
    y, slope = (np.maximum(inputs, 0), 1.0 * (inputs > 0)) if dead else (np.tanh(inputs), np.cosh(inputs) ** -2)
    expected = {"dead": dead, "saturated": saturated, "mean": y.mean(), "variance": y.var()}
    assert reading.figures == pytest.approx(expected | {"gradient_norm": np.linalg.norm(slope)}, 1e-5, 1e-6)
    assert model.get_config() == before


def test_the_callback_measures_any_fit_and_changes_nothing(tmp_path):
    x, y = RANDOM.normal(size=(40, 5, 3)), RANDOM.normal(size=40)
    callback, weights = actlib.Diagnostics((x, y), tmp_path), []
    for callbacks in ([callback], []):
        keras.utils.set_random_seed(0)
        stack = [keras.layers.LSTM(4), keras.layers.Dense(8, "relu", name="hidden"), keras.layers.Dropout(0.5)]
        model = keras.Sequential([*stack, keras.layers.Dense(1)])
        model.compile("adam", "mse")
        model.fit(x, y, epochs=2, verbose=0, callbacks=callbacks, shuffle=False)
        weights.append(model.get_weights()[-2])
    np.testing.assert_array_equal(*weights)
    assert callback.table[["epoch", "layer"]].to_numpy().tolist() == [[1, "hidden"], [2, "hidden"]]
    (file,) = tmp_path.glob("events.out.*")
    tags = {value.tag for event in EventFileLoader(str(file)).Load() for value in event.summary.value}
    assert {"dead/hidden", "saturated/hidden", "gradient_norm/hidden", "outputs/hidden"} <= tags
