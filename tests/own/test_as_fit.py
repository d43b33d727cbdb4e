"""`compare` trains as `Model.fit` does, and scores as scikit-learn does."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from scipy.special import expit, softmax
from sklearn import metrics as sk

import actlib
from actlib.activations import maker

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(330, 4)).astype("float32")
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * RANDOM.normal(size=len(X))
BITS, CLASSES = (SIGNAL > 0.5).astype(int), np.digitize(SIGNAL, [-0.5, 0.7])


def fitted(build, finished, seed=0, epochs=None, callbacks=(), **options):
    """Stock Keras on the same batches, for as many epochs as the run that was kept."""
    keras.utils.set_random_seed(seed)
    model, examples, size = build(maker("tanh")), finished.task.examples, finished.task.settings.batch_size
    if options:
        model.compile(metrics=[], **options)

    class Batches(keras.utils.PyDataset):
        epoch = -1

        def __len__(self):
            return examples.train.steps(size)

        def on_epoch_begin(self):
            self.epoch += 1

        def __getitem__(self, index):
            return examples.train[examples.train.order((seed, max(self.epoch, 0)))[index * size :][:size]].parts

    history = model.fit(
        Batches(),
        epochs=epochs or finished.best_epoch,
        validation_data=examples.eva.parts,
        validation_batch_size=size,
        shuffle=False,
        callbacks=list(callbacks),
        verbose=0,
    )
    return model, history.history


def assert_same_weights(ours, stock):
    for first, second in zip(ours.get_weights(), stock.get_weights(), strict=True):
        np.testing.assert_allclose(first, second, atol=3e-5, rtol=1e-4)


def excluding(optimizer, names):
    optimizer.exclude_from_weight_decay(var_names=names)
    return optimizer


OPTIMIZERS = [
    lambda: keras.optimizers.SGD(0.1, momentum=0.9, nesterov=True),
    lambda: keras.optimizers.Adam(0.02, global_clipnorm=0.5, use_ema=True, ema_momentum=0.8),
    lambda: excluding(keras.optimizers.AdamW(0.02, weight_decay=2), ["bias"]),
    lambda: keras.optimizers.RMSprop(keras.optimizers.schedules.CosineDecay(0.02, 30)),
    lambda: keras.optimizers.SGD(0.2, gradient_accumulation_steps=3),
]
EXTRAS = [
    lambda: layers.Dropout(0.3),
    lambda: layers.BatchNormalization(momentum=0.8),
    lambda: layers.Dense(6, kernel_regularizer="l2", activity_regularizer="l1"),
    lambda: layers.Dense(6, kernel_constraint=keras.constraints.MaxNorm(0.5), bias_initializer="ones"),
    lambda: layers.GaussianNoise(0.2),
]
# y, the output layer's width and activation, the loss, and scikit-learn's value of each metric from y and the outputs.
HEADS = [
    (
        (BITS, 1, None, lambda: keras.losses.BinaryCrossentropy(from_logits=True)),
        {
            "auc": sk.roc_auc_score,
            "accuracy": lambda y, z: 100 * sk.accuracy_score(y, z > 0),
            "recall": lambda y, z: sk.recall_score(y, z > 0),
            "f1_score": lambda y, z: sk.f1_score(y, z > 0),
        },
    ),
    (
        (BITS, 1, "sigmoid", lambda: "binary_crossentropy"),
        {"auc": sk.roc_auc_score, "precision": lambda y, p: sk.precision_score(y, p > 0.5)},
    ),
    (
        (CLASSES, 3, None, lambda: keras.losses.SparseCategoricalCrossentropy(from_logits=True)),
        {
            "f1_score": lambda y, z: sk.f1_score(y, z.argmax(1), average="macro"),
            "recall": lambda y, z: sk.recall_score(y, z.argmax(1), average="macro"),
            "auc": lambda y, z: sk.roc_auc_score(y, softmax(z, 1), multi_class="ovr"),
            "sparse_categorical_crossentropy": lambda y, z: sk.log_loss(y, softmax(z, 1)),
        },
    ),
    (
        (np.eye(2)[BITS], 2, "softmax", lambda: keras.losses.CategoricalCrossentropy(label_smoothing=0.1)),
        {
            "accuracy": lambda y, p: 100 * sk.accuracy_score(y[:, 1], p.argmax(1)),
            "f1_score": lambda y, p: sk.f1_score(y[:, 1], p.argmax(1)),
            "auc": lambda y, p: sk.roc_auc_score(y[:, 1], p[:, 1]),
        },
    ),
    (
        (SIGNAL, 1, None, lambda: "huber"),
        {"mae": sk.mean_absolute_error, "r2_score": sk.r2_score, "root_mean_squared_error": sk.root_mean_squared_error},
    ),
]


@pytest.mark.parametrize("case", range(10))
def test_varied_models_get_the_weights_of_fit_and_the_metrics_of_scikit_learn(run, case):
    random = np.random.default_rng(case)
    (y, width, last, loss), metrics = HEADS[case % 5]
    optimizer, extras = OPTIMIZERS[(case + case // 5 * 2) % 5], [EXTRAS[k] for k in random.choice(5, 2, replace=False)]
    weights = [random.uniform(0, 2, len(y))] if random.integers(2) else []

    def build(activation):
        hidden = [layers.Dense(8, activation()), *(extra() for extra in extras)]
        model = keras.Sequential([keras.Input((4,)), *hidden, layers.Dense(width, last)])
        model.compile(optimizer(), loss(), loss_weights=[0.5], metrics=list(metrics))
        return model

    ours = run(build, (X, y, *weights), seed=case, epochs=3, batch_size=int(random.integers(8, 50)))
    stock, history = fitted(build, ours, case, optimizer=optimizer(), loss=loss(), loss_weights=[0.5], jit_compile=True)
    assert_same_weights(ours.model, stock)
    assert [line["train_loss"] for line in ours.history][: ours.best_epoch] == pytest.approx(history["loss"], rel=1e-4)
    test = ours.task.examples.test
    outputs = np.squeeze(stock(test.x))
    expected = {name: metric(test.y, outputs) for name, metric in metrics.items()}
    assert {name: ours[name] for name in metrics} == pytest.approx(expected, rel=1e-4, abs=2e-3)


def small(width=1, last=None):
    return lambda activation: keras.Sequential(
        [keras.Input((4,)), layers.Dense(8, activation()), layers.Dense(width, last)]
    )


def test_an_optimizer_that_is_given_keeps_its_exclusions_and_text_classes_their_weights(run):
    y = np.array(["no", "yes"])[BITS]
    ours = run(small(), (X, y), optimizer=OPTIMIZERS[2](), class_weight={"yes": 5})
    train = ours.task.examples.train
    keras.utils.set_random_seed(0)
    stock = small()(maker("tanh"))
    stock.compile(OPTIMIZERS[2](), keras.losses.BinaryCrossentropy(from_logits=True))
    for epoch in range(ours.best_epoch):
        shuffled = train[train.order((0, epoch))]
        stock.fit(shuffled.x, shuffled.y, 16, shuffle=False, class_weight={0: 1, 1: 5}, verbose=0)
    assert_same_weights(ours.model, stock)
    assert ours.task.examples.eva.weights is None


@pytest.mark.parametrize("form", [dict, tuple])
def test_several_outputs_train_with_their_loss_weights(run, form):
    def build(activation):
        hidden = layers.Dense(8, activation())(inputs := keras.Input((4,)))
        outputs = [layers.Dense(1, name="size")(hidden), layers.Dense(3, "softmax", name="kind")(hidden)]
        model = keras.Model(inputs, outputs)
        losses = {"size": "mse", "kind": "sparse_categorical_crossentropy"}
        model.compile("sgd", losses, {"size": 0.1, "kind": 3}, {"size": ["mae"], "kind": ["accuracy"]})
        return model

    y = {"size": SIGNAL, "kind": CLASSES} if form is dict else (SIGNAL, CLASSES)
    ours = run(build, (X, y), metric="kind_accuracy" if form is dict else None)
    assert ours.task.criterion.name == ("eva_kind_accuracy" if form is dict else "eva_loss")
    stock, _ = fitted(build, ours)
    assert_same_weights(ours.model, stock)
    test = ours.task.examples.test
    size, kind = (test.y["size"], test.y["kind"]) if form is dict else test.y
    assert ours["kind_accuracy"] == pytest.approx(100 * sk.accuracy_score(kind, np.argmax(stock(test.x)[1], 1)), 1e-5)
    assert ours["size_mae"] == pytest.approx(sk.mean_absolute_error(size, stock(test.x)[0]), 1e-4)


class OwnStep(keras.Sequential):
    def train_step(self, data):
        x, y = data
        return super().train_step((x + 0.5, y))

    def test_step(self, data):
        x, y = data
        return {**super().test_step(data), "bias": tf.reduce_mean(self(x)[:, 0] - y)}


class OwnLoss(keras.Sequential):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
        return tf.reduce_mean(tf.abs(y_pred[:, 0] - y) ** 1.5)


class Penalised(keras.Sequential):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        return super().compute_loss(x, y, y_pred, sample_weight, training) + tf.reduce_mean(y_pred**2)


@pytest.mark.parametrize(("kind", "loss"), [(OwnStep, "mse"), (OwnLoss, None), (Penalised, "mse")])
def test_a_models_own_step_or_loss_is_followed(run, kind, loss):
    def build(activation):
        return kind([keras.Input((4,)), layers.Dense(8, activation()), layers.Dense(1)])

    ours = run(build, (X, SIGNAL))
    stock, _ = fitted(build, ours, optimizer="adam", loss=loss)
    assert_same_weights(ours.model, stock)
    test = ours.task.examples.test
    assert ours["rmse"] == pytest.approx(sk.root_mean_squared_error(test.y, stock(test.x)), 1e-4)
    if kind is OwnStep:
        assert ours["bias"] == pytest.approx(np.mean(stock(test.x)[:, 0] - test.y), 1e-4)


class Shrinking(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        self.model.layers[0].kernel.assign(self.model.layers[0].kernel * (0.99 if logs["loss"] > 1 else 1))


@pytest.mark.parametrize(
    "callbacks",
    [
        lambda: [
            keras.callbacks.EarlyStopping(min_delta=0.1, patience=2),
            keras.callbacks.ReduceLROnPlateau(patience=1, min_delta=0.1),
        ],
        lambda: [Shrinking(), keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.7)],
    ],
)
def test_callbacks_see_and_do_what_they_would_under_fit(run, callbacks):
    ours = run(small(), (X, SIGNAL), epochs=8, callbacks=callbacks(), optimizer=keras.optimizers.Adam(0.01))
    _, history = fitted(small(), ours, 0, 8, callbacks(), optimizer=keras.optimizers.Adam(0.01), loss="mse")
    assert [line["eva_loss"] for line in ours.history] == pytest.approx(history["val_loss"], rel=1e-4)
    assert (len(ours.history) < 8) == isinstance(callbacks()[0], keras.callbacks.EarlyStopping)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_masks_and_loss_scaling_count_as_under_fit(run, policy):
    def build(activation):
        words = layers.Embedding(9, 4, mask_zero=True)
        model = keras.Sequential([keras.Input((6,)), words, activation(), layers.Dense(3, dtype=policy)])
        optimizer = keras.optimizers.SGD(1.0)
        if policy == "mixed_float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 1024)
        model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
        return model

    x = RANDOM.integers(1, 9, (90, 6)) * (np.arange(6) < 4)
    ours = run(build, (x, x % 3 * (x < 7)), epochs=1)
    loss, accuracy = fitted(build, ours)[0].evaluate(*ours.task.examples.test.parts, verbose=0)
    assert (ours["loss"], ours["accuracy"]) == pytest.approx((loss, 100 * accuracy), rel=3e-3)


def test_a_model_that_xla_cannot_compile_or_that_runs_eagerly_still_trains_as_under_fit(run):
    def with_strings(activation):
        spelt = layers.Lambda(lambda x: tf.strings.to_number(tf.strings.as_string(x)), output_shape=(4,))
        return keras.Sequential([keras.Input((4,)), spelt, layers.Dense(8, activation()), layers.Dense(1)])

    def eager(activation):
        (model := small()(activation)).compile(
            "adam", lambda y, p: (y - p) ** 2 * float(len(y.numpy())), run_eagerly=True
        )
        return model

    ours = run(with_strings, (X, SIGNAL))
    assert_same_weights(ours.model, fitted(with_strings, ours, optimizer="adam", loss="mse")[0])
    ours = run(eager, (X[:60], SIGNAL[:60]))
    assert_same_weights(ours.model, fitted(eager, ours)[0])


def test_a_rare_class_gets_scikit_learns_auc_and_the_mark_of_a_constant_guess(run):
    x = RANDOM.normal(size=(6000, 4)).astype("float32")
    y = (RANDOM.random(len(x)) < expit(x[:, 0] - 5)).astype(int)
    ours = run(small(), (x, y), metric=["auc", "accuracy"], optimizer=keras.optimizers.Adam(0.02))
    test = ours.task.examples.test
    assert ours["auc"] == pytest.approx(sk.roc_auc_score(test.y, ours.model(test.x)), abs=1e-3)
    assert ours.scores.floors["a constant guess"].value == pytest.approx(0.5)
    ours = run(small(), (x, y), epochs=1)
    assert ours.scores.floors["a constant guess"].value == pytest.approx(100 * (1 - test.y.mean()), abs=1e-3)


def test_the_jackknife_is_the_metric_without_each_block_even_if_it_does_not_add_up(run):
    def worst(y, predicted):
        return tf.reduce_max(tf.abs(y - predicted))

    for metric, name, expected in (("r2_score", "r2_score", sk.r2_score), (worst, "worst", sk.max_error)):
        ours = run(small(), (X, SIGNAL), metric=metric, groups=np.arange(len(X)) // 5)
        test, blocks = ours.task.examples.test, ours.task.examples.blocks
        predicted = np.ravel(ours.model(test.x))
        without = [expected(test.y[blocks != block], predicted[blocks != block]) for block in range(10)]
        assert ours.scores.metrics[f"test_{name}"].jackknife == pytest.approx(without, abs=1e-4)
        assert ours.task.criterion.higher_is_better == (name == "r2_score")


def drawing_a_constant(activation):
    shift = np.random.normal()
    return keras.Sequential([keras.Input((4,)), layers.Lambda(lambda x: x + shift), layers.Dense(1, activation())])


def with_stateful_random(activation):
    start = lambda shape, dtype=None: tf.random.normal(shape, seed=3)  # noqa: E731
    return keras.Sequential(
        [keras.Input((4,)), layers.Dense(3, activation(), kernel_initializer=start), layers.Dense(1)]
    )


def with_dropout_and_a_schedule(activation):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(8, activation()), layers.Dropout(0.5), layers.Dense(1)])
    model.compile(OPTIMIZERS[3](), "mse")
    return model


@pytest.mark.parametrize("build", [with_dropout_and_a_schedule, drawing_a_constant, with_stateful_random])
def test_a_run_does_not_depend_on_those_before_it(task, run, build):
    alone, made = run(build, (X, SIGNAL), seed=1), task(build, (X, SIGNAL))
    earlier = [run(made, seed=seed, rate=0.1).model for seed in (0, 1)]
    later = run(made, seed=1)
    assert (later.model is earlier[0]) == (build is with_dropout_and_a_schedule)
    assert [line["eva_loss"] for line in later.history] == [line["eva_loss"] for line in alone.history]


def test_a_schedule_is_tuned_as_a_whole(run):
    ours = run(with_dropout_and_a_schedule, (X, SIGNAL), rate=0.06)
    optimizer = keras.optimizers.RMSprop(keras.optimizers.schedules.CosineDecay(0.06, 30))
    stock, _ = fitted(with_dropout_and_a_schedule, ours, optimizer=optimizer, loss="mse", jit_compile=True)
    assert_same_weights(ours.model, stock)


def test_a_pretrained_model_is_the_start_of_every_run_and_keeps_its_compile_options(task, run):
    class Block(layers.Layer):
        def __init__(self, **options):
            super().__init__(**options)
            self.inner = layers.Dense(8, "relu")

        def build(self, shape):
            self.inner.build(shape)

        def call(self, x):
            return self.inner(x)

    model = keras.Sequential([keras.Input((4,)), Block(), layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.05), lambda y, p: tf.abs(y - p), metrics=["mae"])
    model.fit(X, SIGNAL, verbose=0)
    before, made = model.get_weights(), task(model, (X, SIGNAL))
    run(made, seed=3)

    def swapped(activation):
        copy = actlib.swap(model, activation, verbose=False)
        copy.compile(keras.optimizers.SGD(0.05), "mae")
        return copy

    ours = run(made)
    assert_same_weights(ours.model, fitted(swapped, ours)[0])
    assert ours.task.criterion.name == "eva_mae"
    np.testing.assert_array_equal(model.get_weights()[0], before[0])


def test_class_means_leave_out_classes_that_never_occur_and_r2_bears_a_large_mean(run):
    ours = run(small(5), (X, CLASSES), metric=["f1_score", "auc"], optimizer=keras.optimizers.Adam(0.05))
    y, scores = ours.task.examples.test.y, softmax(ours.model(ours.task.examples.test.x), 1)
    assert ours["f1_score"] == pytest.approx(sk.f1_score(y, scores.argmax(1), average="macro"), abs=1e-5)
    assert ours["auc"] == pytest.approx(np.mean([sk.roc_auc_score(y == k, scores[:, k]) for k in range(3)]), abs=2e-3)

    def far_out(activation):
        return keras.Sequential([small()(activation), layers.Rescaling(1, 5000)])

    ours = run(far_out, (X, SIGNAL + 5000), metric="r2_score")
    test = ours.task.examples.test
    assert ours["r2_score"] == pytest.approx(sk.r2_score(test.y.astype(float), ours.model(test.x)), abs=1e-3)


class Tracking(keras.Model):
    """Written as Keras's guide to custom steps has it."""

    def __init__(self, activation):
        super().__init__()
        self.inner, self.tracker = small()(activation), keras.metrics.Mean("error")

    def call(self, x):
        return self.inner(x)

    def train_step(self, data):
        with tf.GradientTape() as tape:
            error = tf.reduce_mean(tf.abs(self(data[0])[:, 0] - data[1]))
        self.optimizer.apply(tape.gradient(error, self.trainable_weights), self.trainable_weights)
        self.tracker.update_state(error)
        return {"loss": self.tracker.result()}


class TrackingBoth(Tracking):
    def test_step(self, data):
        self.tracker.update_state(tf.abs(self(data[0])[:, 0] - data[1]))
        return {"loss": self.tracker.result()}


@pytest.mark.parametrize(("kind", "score"), [(Tracking, "rmse"), (TrackingBoth, "loss")])
def test_a_step_that_needs_nothing_but_an_optimizer_is_scored(run, kind, score):
    def build(activation):
        (model := kind(activation)).compile("sgd")
        return model

    ours = run(build, (X, SIGNAL))
    test, expected = ours.task.examples.test, sk.mean_absolute_error if score == "loss" else sk.root_mean_squared_error
    assert ours.task.criterion.name == f"eva_{score}"
    assert ours[score] == pytest.approx(expected(test.y, ours.model(test.x)), rel=1e-4)


def test_a_pipeline_with_text_labels_and_class_weights_trains_as_under_fit(run):
    def pipeline(y):
        return tf.data.Dataset.from_tensor_slices((X[:200], y[:200])).batch(30)

    names = np.array(["low", "mid", "top"])[CLASSES]
    ours = run(small(3), pipeline(names), validation_data=(X[200:], names[200:]), class_weight={"mid": 4}, epochs=3)
    keras.utils.set_random_seed(0)
    stock = small(3)(maker("tanh"))
    stock.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    stock.fit(pipeline(CLASSES), epochs=ours.best_epoch, class_weight={0: 1, 1: 4, 2: 1}, verbose=0)
    assert_same_weights(ours.model, stock)
