import gc
import itertools
import math
import weakref
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf

import actlib
from actlib.activations import maker
from actlib.data.feeds import Arrays
from actlib.errors import UserError
from actlib.models.mlp import mlp
from actlib.training import graphs
from actlib.training.checkpoint import Checkpoint
from actlib.training.loop import train
from actlib.training.program import Problem
from actlib.training.scoring import KerasScoring
from actlib.training.supervised import Supervised
from actlib.training.update import compile_classifier

RANDOM = np.random.default_rng(0)
DATA = Arrays(RANDOM.integers(256, size=(50, 4, 4), dtype="uint8"), RANDOM.integers(10, size=50))


@pytest.fixture(autouse=True)
def every_epoch_is_saved(monkeypatch):
    monkeypatch.setattr("actlib.training.checkpoint.SECONDS_BETWEEN_WRITES", 0)


def learner(build, epochs=3, rate=0.001, feed=DATA, **options):
    problem = Problem(
        splits={"train": feed, "eva": DATA[:20], "test": DATA[20:]},
        epochs=epochs,
        batch_size=16,
        policy="float32",
        scoring=partial(KerasScoring, blocks=np.arange(30), guess=None),
        **options,
    )
    return Supervised(problem.program("row", lambda: compile_classifier(build(), rate, 1e-4), 0), 0)


def small(activation, widths=(8,), **options):
    return lambda: mlp(maker(activation), widths, shape=(4, 4), **options)


def run(folder, learner, progress=lambda *_: None):
    return train(learner, Checkpoint(folder), progress)


def test_the_tuned_step_follows_plain_keras_with_l2_on_kernels_and_biases():
    tuned = learner(small("elu", [32, 16]))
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


@pytest.mark.parametrize("widths", [(2048, 2048, 512), (256, 128, 60)])
def test_a_gated_mlp_has_as_many_weights_as_a_plain_one(widths):
    assert mlp(maker("swiglu"), widths).count_params() == pytest.approx(mlp(maker("relu"), widths).count_params(), 0.01)


def test_matched_weights_are_hes_for_relu_and_lecuns_for_selu():
    kernels = [mlp(maker(name), [400, 300], init="matched").get_layer("hidden2").kernel for name in ("relu", "selu")]
    assert [400 * np.var(kernel) for kernel in kernels] == pytest.approx([2, 1], rel=0.02)


def with_dropout(**options):
    def build():
        layers = keras.layers
        stack = [layers.Flatten(), layers.BatchNormalization(), layers.Dense(32, actlib.PReLU()), layers.Dropout(0.5)]
        return keras.Sequential([keras.Input((4, 4)), *stack, layers.Dense(10, "softmax")])

    return learner(build, epochs=6, rate=0.03, **options)


class Counting(keras.callbacks.Callback):
    count = 0

    def on_epoch_end(self, epoch, logs=None):
        self.count += 1
        self.model.optimizer.learning_rate.assign(0.03 / self.count)


def patient():
    stopping = keras.callbacks.EarlyStopping(min_delta=1e9, patience=4)
    return [stopping, keras.callbacks.ReduceLROnPlateau(min_delta=1e9, patience=3)]


@pytest.mark.parametrize(
    ("callbacks", "resumes", "epochs"), [(list, True, 6), (patient, True, 5), (lambda: [Counting()], False, 6)]
)
def test_an_interrupted_run_ends_with_the_numbers_of_an_unbroken_one(tmp_path, callbacks, resumes, epochs):
    def interrupt(done, line):
        if done > 0.55:
            raise KeyboardInterrupt

    whole, resumed, seen = with_dropout(callbacks=callbacks), with_dropout(callbacks=callbacks), []
    expected = run(tmp_path / "whole", whole)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "cut", with_dropout(callbacks=callbacks), interrupt)
    found = run(tmp_path / "cut", resumed, lambda done, line: seen.append(done))
    assert (min(seen) > 0.5, len(found.history)) == (resumes, epochs)
    assert [line["eva_loss"] for line in found.history] == [line["eva_loss"] for line in expected.history]
    for ours, theirs in zip(resumed.model.get_weights(), whole.model.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("held_bytes", [0, 1 << 20])
def test_the_best_epoch_on_eva_is_the_one_that_is_saved_and_tested(tmp_path, monkeypatch, held_bytes):
    monkeypatch.setattr("actlib.training.checkpoint.SECONDS_BETWEEN_WRITES", 100)
    monkeypatch.setattr("actlib.training.checkpoint.MOST_HELD_BYTES", held_bytes)
    scripted, scores, snapshots = learner(small("relu"), rate=0.1), iter([10, 30, 20]), []
    evaluate = scripted.evaluate

    def scored():
        snapshots.append(scripted.model.get_weights()[0])
        return evaluate() | {"eva_accuracy": next(scores)}

    scripted.evaluate = scored
    assert run(tmp_path / "checkpoint", scripted).best_epoch == 2
    tested, saved = scripted.finish(tmp_path), keras.saving.load_model(tmp_path / "best.keras")
    np.testing.assert_array_equal(saved.get_weights()[0], snapshots[1])
    right = np.argmax(saved(DATA.x[20:]), 1) == DATA.y[20:]
    assert tested.metrics["test_accuracy"].value == pytest.approx(100 * right.mean(), abs=1e-3)
    assert tested.metrics["test_accuracy"].error == pytest.approx(100 * right.std(ddof=1) / math.sqrt(30), abs=1e-3)


def test_a_diverged_run_stops_at_once(tmp_path):
    trained = run(tmp_path, learner(small("chebyshev3", [8] * 8, init_scale=10)))
    assert trained.best_epoch is None
    assert [math.isfinite(line["train_loss"]) for line in trained.history] == [False]


@pytest.mark.parametrize(("values", "pause"), [(10, 2), (20_000_000, 10), (10**9, 60)])
def test_a_larger_checkpoint_is_written_less_often_but_once_a_minute(tmp_path, monkeypatch, values, pause):
    monkeypatch.setattr("actlib.training.checkpoint.SECONDS_BETWEEN_WRITES", 2)
    monkeypatch.setattr("actlib.training.checkpoint.save", lambda path, *_: path.touch())
    checkpoint, state = Checkpoint(tmp_path), [tf.TensorSpec([values])]
    for earlier, is_written in (pause - 1, False), (1, True):
        checkpoint.written_at -= earlier
        checkpoint.save([], 0, state)
        assert checkpoint.latest.exists() == is_written


def test_a_finished_run_leaves_no_weights_in_memory(tmp_path):
    finished = learner(small("gelu"))
    run(tmp_path / "checkpoint", finished)
    finished.probe(), finished.finish(tmp_path)
    memory, finished = weakref.ref(finished.weights[0].value.handle), None
    keras.utils.clear_session()
    gc.collect()
    assert memory() is None


def test_a_cut_checkpoint_is_named(tmp_path):
    run(tmp_path, learner(small("relu")))
    (latest := tmp_path / "latest").write_bytes(latest.read_bytes()[:-5])
    with pytest.raises(UserError, match="latest cannot be loaded"):
        run(tmp_path, learner(small("relu")))


class Pipeline:
    def __len__(self):
        return len(DATA)

    def steps(self, batch_size):
        return DATA.steps(batch_size)

    def batches(self, batch_size, turn=None):
        return iter(tf.data.Dataset.from_tensor_slices(DATA[DATA.order(turn or (0, 0))].parts).batch(batch_size))


def test_arrays_on_the_device_or_on_the_host_and_a_pipeline_train_alike(tmp_path, monkeypatch):
    learners = [learner(small("gelu")), learner(small("gelu"), feed=Pipeline())]
    monkeypatch.setattr("actlib.training.steps.MOST_RESIDENT_BYTES", 0)
    learners.append(learner(small("gelu")))
    first, *others = ([line["train_loss"] for line in run(tmp_path / str(id(e)), e).history] for e in learners)
    assert others == [pytest.approx(first, rel=1e-5)] * 2


def convolutional():
    stack = [keras.layers.Conv1D(2, 3, activation=actlib.GELU()), keras.layers.Flatten()]
    return keras.Sequential(
        [keras.Input((4, 4)), keras.layers.Rescaling(1 / 255), *stack, keras.layers.Dense(10, "softmax")]
    )


def test_convolutions_stay_outside_xla_on_a_cpu_and_are_compiled_whole_on_a_gpu(monkeypatch):
    assert (learner(small("relu")).program.steps.suits_xla(), learner(convolutional).program.steps.suits_xla()) == (
        True,
        False,
    )

    monkeypatch.setattr("actlib.devices.has_gpu", lambda: True)
    steps = learner(convolutional).program.steps
    arguments = steps.resident, tf.constant([range(16)] * 3, tf.int64), tf.constant(0), tf.constant(3)
    loop, last = steps.many.get_concrete_function(*arguments), steps.one.get_concrete_function()
    assert [function.function_def.attr["_XlaMustCompile"].b for function in (loop, last)] == [True, True]
    # One loop gathers its batches from the tensors that it is given, and nothing in it is placed on the host.
    nodes = list(graphs.nodes(loop.graph.as_graph_def()))
    assert {"While", "GatherV2", "Conv2DBackpropFilter", "AssignSubVariableOp"} <= {node.op for node in nodes}
    assert not any("CPU" in node.device for node in nodes if node.op != "ReadVariableOp" and "Assign" not in node.op)
    assert not graphs.runs_python(loop.graph.as_graph_def())
