"""Each private name of TensorFlow and Keras still means what actlib takes it to mean."""

import ast
import gc
import random
import weakref
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import actlib
from actlib import internals
from actlib.internals import modes, surgery
from actlib.internals.copying import Copier

ROOT = Path(__file__).parents[1]
X = np.ones((4, 2), "float32")


def compiled(kind=keras.Sequential):
    model = kind([keras.Input((2,)), keras.Sequential([layers.Dense(1, name="inner")], name="block")])
    model.compile("sgd", lambda y, p: (y - p) ** 2, metrics=["mae"])
    return model


def test_no_other_module_uses_a_private_name():
    def is_private(node):
        if isinstance(node, ast.ImportFrom):
            return (node.module or "").startswith(("keras.src", "tensorflow.python"))
        if not isinstance(node, ast.Attribute) or ast.unparse(node.value).split(".")[0].split("[")[0] in (
            "self",
            "cls",
            "os",
        ):
            return False
        return node.attr == "__internal__" or (node.attr[0] == "_" and not node.attr.endswith(("__", "_replace")))

    files = [file for folder in ("actlib", "data_prep", "experiments") for file in (ROOT / folder).rglob("*.py")]
    users = {file.parent.name for file in files if any(map(is_private, ast.walk(ast.parse(file.read_text()))))}
    assert users == {"internals"}


def test_sublayers():
    held = [layer for layer in internals.sublayers(compiled()) if not isinstance(layer, layers.InputLayer)]
    assert [layer.name for layer in held] == ["block", "inner"]


def test_a_layer_that_two_others_hold_is_one_after_loading(tmp_path):
    class Marked(layers.PReLU):
        def get_config(self):
            internals.mark_if_shared(self)
            return super().get_config()

    shared = Marked()
    keras.Sequential([keras.Input((2,)), layers.Dense(2, shared), layers.Dense(2, shared)]).save(tmp_path / "m.keras")
    first, second = keras.saving.load_model(tmp_path / "m.keras", {"Marked": Marked}).layers
    assert first.activation is second.activation


def test_tensorflows_modes_are_told_apart(tmp_path):
    seen, x = [], tf.ones(2)

    def look(x):
        seen.append((modes.is_taped(), modes.forward_mode_depth(x), modes.is_inside_xla(), modes.is_exporting()))
        return 2 * x

    look(x)
    with tf.GradientTape() as tape, tf.autodiff.ForwardAccumulator(x, x):
        tape.watch(x)
        look(x)
        with modes.unrecorded():
            hidden = 2 * x
    tf.function(look, jit_compile=True)(x)
    module = tf.Module()
    module.look = tf.function(look, [tf.TensorSpec([2])])
    tf.saved_model.save(module, tmp_path)
    assert seen == [(False, 0, False, False), (True, 1, False, False), (False, 0, True, False), (False, 0, False, True)]
    assert tape.gradient(hidden, x) is None


def test_a_mask_is_read_and_passed_on():
    masked = layers.Masking()(tf.constant([[[1.0], [0.0]]]))
    assert internals.mask_of(masked).numpy().tolist() == [[True, False]]
    copy = internals.with_mask(tf.constant([[[1.0], [9.0]]]), internals.mask_of(masked))
    assert float(layers.GlobalAveragePooling1D()(copy)[0, 0]) == 1


def test_compile_arguments_are_the_very_objects():
    model = compiled()
    assert internals.compile_arguments(model)["loss"] is model.loss
    assert internals.compile_arguments(keras.Sequential()) == {}


def test_the_total_loss_takes_an_older_compute_loss_and_can_do_without_the_compiled_one():
    class Older(keras.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight):
            return super().compute_loss(x, y, y_pred, sample_weight) + 1

    model, arguments = compiled(Older), (X, tf.ones((4, 1)), tf.zeros((4, 1)), None, False)
    assert float(internals.total_loss(model, *arguments)) == 2
    with internals.without_loss(model) as loss:
        assert (float(internals.total_loss(model, *arguments)), loss.called) == (1, True)


def test_the_compiled_metrics_are_those_of_one_batch():
    model = compiled()
    found = [internals.compiled_metrics(model, X, X + error, None) for error in (5, 2)]
    assert [{key: float(value) for key, value in each.items()} for each in found] == [{"mae": 5}, {"mae": 2}]


def test_an_uncompiled_model_is_saved_without_its_lambda(tmp_path):
    (model := compiled()).fit(X, X[:, :1], verbose=0)
    with internals.uncompiled(model):
        model.save(tmp_path / "model.keras")
    assert (keras.saving.load_model(tmp_path / "model.keras").compiled, model.compiled) == (False, True)


def test_what_an_optimizer_and_a_metric_hold():
    schedule = keras.optimizers.schedules.CosineDecay(1.0, 5)
    optimizer = keras.optimizers.AdamW(schedule)
    assert internals.rate_of(keras.optimizers.LossScaleOptimizer(optimizer)) is schedule
    with internals.with_rate(optimizer, 0.5):
        assert optimizer.get_config()["learning_rate"] == 0.5
    assert internals.weight_decay_exclusions(optimizer) == (None, False)
    optimizer.exclude_from_weight_decay(compiled().weights, ["bias"])
    assert internals.weight_decay_exclusions(optimizer) == ("bias", True)
    assert internals.wrapped_function(keras.metrics.MeanMetricWrapper(tf.add)) is tf.add


def test_a_datasets_inputs():
    source = tf.data.Dataset.range(3)
    assert internals.dataset_inputs(source.batch(2)) == [source]


def test_the_default_global_seed_leaves_a_seeded_shuffle_as_it_is():
    orders = []
    for seed in (internals.DEFAULT_GLOBAL_SEED, 1, None):
        tf.random.set_seed(seed)
        assert internals.global_seed() == seed
        orders.append(list(tf.data.Dataset.range(20).shuffle(20, 3).as_numpy_iterator()))
    assert orders[1] != orders[0] == orders[2]


def test_reseeding_is_a_new_session_and_a_borrowed_one_is_given_back():
    def draws():
        return layers.Dense(1).name, random.random(), float(keras.random.normal(())), internals.global_seed()

    keras.utils.clear_session()
    keras.utils.set_random_seed(3)
    first, second = draws(), draws()
    internals.reseed(3)
    assert draws() == first
    with internals.borrowed_session(3):
        assert draws() == first
    assert draws() == second
    tf.random.set_seed(None)


@pytest.mark.parametrize(("draw", "is_stateful"), [(tf.random.normal, True), (keras.random.normal, False)])
def test_stateful_random_operations_are_seen(draw, is_stateful):
    with internals.watching_stateful_random() as watch:
        draw((2,), seed=1)
    assert watch.called == is_stateful


def test_determinism_is_turned_on_and_off():
    tf.random.set_seed(None)
    with internals.op_determinism(), pytest.raises(RuntimeError, match="seed"):
        tf.random.normal(())
    assert np.isfinite(tf.random.normal(()))


def test_a_copy_is_uncompiled_and_has_its_own_tracked_weights(tmp_path):
    model = compiled()
    assert any(name.startswith(internals.TRACKING_PREFIX) for name in vars(model))
    copy = Copier()(model)
    copy.weights[0].assign([[1], [2]])
    copy.export(str(tmp_path), verbose=False)
    exported = tf.saved_model.load(tmp_path)
    assert (copy.compiled, float(exported.serve(X)[0, 0])) == (False, 3)
    assert float(model(X)[0, 0]) != 3


def test_an_operation_becomes_a_layer_and_a_built_layer_takes_another():
    dense = layers.Dense(2, layers.PReLU(), kernel_initializer="identity")
    model = keras.Model(inputs := keras.Input((2,)), keras.ops.maximum(dense(inputs), 5))
    with surgery.replacing_sublayer(dense, dense.activation):
        dense.activation = layers.Rescaling(2)
    surgery.become(model.operations[-1], layers.Rescaling(-1), model)
    assert (model(X)[0].numpy().tolist(), len(model.weights), len(model.layers)) == ([-2, -2], 2, 3)


def test_a_traced_activation_keeps_its_gradient_as_long_as_its_graph_and_no_longer():
    weight, layer = tf.Variable(-2.0), actlib.get("leaky_relu", slope=0.25)
    layer.derivative = lambda x: 7 + 0 * x  # Unlike the value's, so that only the stated gradient gives 7.
    function = tf.function(lambda: tf.cond(weight < 0, lambda: layer(weight + 0), lambda: weight + 0), autograph=False)
    function()
    gc.collect()
    with tf.GradientTape() as tape:
        y = function()
    assert tape.gradient(y, weight) == 7

    memory = weakref.ref(weight.handle)
    weight = function = tape = y = None
    gc.collect()
    assert memory() is None
