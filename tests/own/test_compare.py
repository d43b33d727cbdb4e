import pickle
import re
from pathlib import Path

import cloudpickle
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import actlib
from actlib.data.feeds import Arrays
from actlib.own import arrays, streams
from actlib.own.objective import Choices
from actlib.own.task import OwnTask
from actlib.settings import Training
from actlib.tasks.task import Data

X = np.random.default_rng(0).normal(size=(200, 3)).astype("float32")
Y = (X[:, 0] > 0).astype("int64")


def dataset():
    return tf.data.Dataset.from_tensor_slices((X, Y))


def test_the_manuals_first_example_runs_as_a_plain_script(python, tmp_path):
    code = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/your-model.md").read_text(), re.DOTALL)[
        1
    ]
    assert len(code.splitlines()) < 15
    (tmp_path / "mine.py").write_text(code)
    assert "on this evidence" in python("mine.py", cwd=tmp_path).out
    table = pd.read_csv(tmp_path / "runs/diabetes/table.csv").query("metric == 'test_rmse'")
    assert table.row.tolist() == ["relu", "gelu", "arctan"]
    assert (table["mean"] < 70).all()  # Guessing the mean gives 77.
    assert "python mine.py" in (tmp_path / "runs/diabetes/report.html").read_text()


def test_a_pipeline_with_the_users_own_choices_is_compared_and_a_changed_model_refused(tmp_path):
    def compare(width):
        return actlib.compare(
            lambda activation: keras.Sequential(
                [keras.layers.Dense(width, activation()), keras.layers.Dense(1, "sigmoid")]
            ),
            dataset().skip(60).shuffle(200).batch(20),
            validation_data=dataset().take(60),
            activations=["prelu"],
            seeds=[0],
            metric=keras.metrics.AUC(name="auc"),
            optimizer=keras.optimizers.RMSprop(0.05),
            name="<mine>",
            out=tmp_path,
        )

    result = compare(8)
    assert result.table.set_index("metric")["mean"]["test_auc"] > 0.95
    assert "<table>" in result._repr_html_()
    assert "<mine>" in repr(result)
    with pytest.raises(ValueError, match="model is"):
        compare(9)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, Y[:-1]), "x has 200 examples but y has 199"),
        ((np.where(np.arange(200)[:, None] == 7, np.nan, X), Y), "NaN .* position 7"),
        ((X, pd.Series([None, *Y[1:]], dtype="Int64")), "y of data has NaN"),
        ((pd.DataFrame({"age": Y, "town": "007"}), Y), "town"),
        ((X[:3], Y[:3]), "too few"),
        (X, r"\(x, y\)"),
        (lambda: dataset().repeat(), "never ends"),
        (lambda: dataset().map(lambda x, y: (x / 0, y)), "NaN"),
        (lambda: dataset().shuffle(200).take(100), "other examples on every pass"),
        (lambda: tf.data.Dataset.from_tensor_slices((X, X)), "may or may not be a batch"),
        (lambda: tf.data.Dataset.from_tensor_slices((X, X)).batch(4).unbatch(), "may or may not be a batch"),
    ],
)
def test_bad_data_is_refused_before_any_training(tmp_path, data, message):
    with pytest.raises(ValueError, match=message):
        actlib.compare(lambda activation: None, data, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_split_is_disjoint_stratified_and_blind_to_a_pipelines_shuffle():
    first, second = (
        arrays.split(streams.collected(dataset().shuffle(200).batch(7), "data", ""), None, None) for _ in range(2)
    )
    assert [len(part) for part in first.values()] == [140, 30, 30]
    assert len({row.tobytes() for part in first.values() for row in part.x}) == 200
    assert first["test"].y.sum() == pytest.approx(30 * Y.mean(), abs=1)
    np.testing.assert_array_equal(first["test"].x, second["test"].x)


def test_batches_of_a_fixed_size_are_taken_as_they_are():
    squares = tf.data.Dataset.from_tensor_slices((X, X)).batch(3, drop_remainder=True).prefetch(1)
    assert streams.collected(squares, "data", "").x.shape == (198, 3)


def test_a_copied_pipeline_shuffles_by_seed_and_epoch_even_when_resumed():
    copy = cloudpickle.dumps(streams.Stream.of(dataset().shuffle(200).batch(50), 32))

    def order(stream, *turn):
        return [float(x[0, 0]) for x, _ in stream.batches(32, turn)]

    unbroken = pickle.loads(copy)
    epochs = [order(unbroken, 0, epoch) for epoch in range(3)]
    assert epochs[0] != epochs[1] != epochs[2] == order(pickle.loads(copy), 0, 2)
    assert order(pickle.loads(copy), 1, 0) != epochs[0]


def test_a_pipeline_that_runs_python_has_to_come_as_a_function():
    def make():
        return tf.data.Dataset.from_generator(lambda: zip(X, Y, strict=True), output_signature=dataset().element_spec)

    with pytest.raises(ValueError, match="Pass a function"):
        streams.Stream.of(make(), 64)
    assert [len(y) for _, y in streams.Stream.of(make, 64).batches(64)] == [64, 64, 64, 8]


def objective(outputs, last, y, loss=None, metric=None):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(outputs, last, kernel_initializer="ones")])
    return Choices.of(loss, metric, None, None).objective(model, model(X[:2]), y), model(X)


@pytest.mark.parametrize(
    ("outputs", "last", "y", "loss", "metric"),
    [
        (3, "softmax", Y, np.log(3), "accuracy"),
        (3, None, Y, np.log(3), "accuracy"),
        (2, "softmax", np.eye(2)[Y], np.log(2), "accuracy"),
        (1, "sigmoid", Y, np.mean(np.log1p(np.exp((1 - 2 * Y) * X.sum(1)))), "accuracy"),
        (1, None, Y, np.mean(np.log1p(np.exp((1 - 2 * Y) * X.sum(1)))), "accuracy"),
        (1, None, 100 * Y, np.mean((100 * Y - X.sum(1)) ** 2), "rmse"),
    ],
)
def test_the_default_loss_fits_the_output_and_the_targets(outputs, last, y, loss, metric):
    found, predicted = objective(outputs, last, y)
    assert float(found.loss(y, predicted)) == pytest.approx(loss, rel=1e-5)
    assert (found.metric.name, found.higher_is_better) == (metric, metric == "accuracy")


def test_named_losses_and_metrics_do_not_broadcast_a_column():
    found, predicted = objective(1, None, X[:, 0], "mae", "mae")
    found.metric.update_state(X[:, 0], predicted)
    assert [float(found.loss(X[:, 0], predicted)), float(found.metric.result())] == pytest.approx(
        [np.abs(X[:, 1:].sum(1)).mean()] * 2
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, "softmax", Y + 1), "classes 0 to 1, but it has 2"),
        ((2, None, X[:, 0], "mse"), "shape"),
        ((1, None, Y, "mse", "nope"), "nope"),
    ],
)
def test_a_loss_that_does_not_fit_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        objective(*arguments)


def test_probabilities_are_recognised_behind_a_reshape_and_under_an_own_loss():
    model = keras.Sequential([keras.layers.Dense(1, actlib.Sigmoid()), keras.layers.Flatten()])
    assert not Choices.of(None, None, None, None).objective(model, model(X), Y).loss.from_logits
    assert objective(3, "softmax", Y, loss=lambda y, p: -p[:, 0])[0].metric.name == "accuracy"
    assert [objective(1, "sigmoid", Y, metric=keras.metrics.AUC())[0].metric.name for _ in range(2)] == ["auc"] * 2


def own_task(build, x=X, y=Y, optimizer=None):
    splits, choices = dict.fromkeys(["train", "eva", "test"], Arrays(x, y)), Choices.of(None, None, optimizer, None)
    return OwnTask(Training(batch_size=len(y)), Data("", ""), 1, cloudpickle.dumps(build), splits, y, choices)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_masks_and_loss_scaling_give_what_keras_fit_gives(policy):
    def build(activation):
        keras.utils.set_random_seed(0)
        words = keras.layers.Embedding(5, 4, mask_zero=True)
        model = keras.Sequential([keras.Input((6,)), words, activation(), keras.layers.Dense(3, dtype=policy)])
        optimizer = keras.optimizers.SGD(1.0)
        if policy == "mixed_float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 1024)
        model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
        return model

    x = np.random.default_rng(0).integers(1, 5, (40, 6)) * (np.arange(6) < 2)
    ours, stock = own_task(build, x, x % 3).learner("tanh", 0), build(actlib.Tanh)
    ours.begin(0)
    list(ours.train(0))
    stock.train_on_batch(x, x % 3)
    found, (loss, accuracy) = ours.evaluate(), stock.evaluate(x, x % 3, 40, verbose=0)
    assert (found["eva_loss"], found["eva_accuracy"]) == pytest.approx((loss, 100 * accuracy), rel=1e-3)


def test_training_that_compare_would_not_follow_is_refused():
    class Own(keras.Sequential):
        def train_step(self, data):
            return {}

    with pytest.raises(ValueError, match="own train_step"):
        own_task(lambda activation: Own([keras.layers.Dense(2, activation())])).learner("elu", 0)
    averaged = keras.optimizers.Adam(use_ema=True)
    with pytest.raises(ValueError, match="use_ema"):
        own_task(lambda a: keras.Sequential([keras.layers.Dense(2, a())]), optimizer=averaged).learner("elu", 0)


def test_a_base_model_that_the_builder_refers_to_starts_every_run_untrained():
    base = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    task = own_task(lambda activation: keras.Sequential([base, activation(), keras.layers.Dense(1)]))
    first = task.learner("elu", 0)
    first.begin(0)
    list(first.train(0))
    assert (first.model.get_weights()[0] != base.get_weights()[0]).any()
    np.testing.assert_array_equal(task.learner("elu", 1).model.get_weights()[0], base.get_weights()[0])
