"""Particular values, options and failures."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import actlib
from actlib.activations.fusion import Kernels


def taped(layer, x):
    with tf.GradientTape():
        return layer(x)


def value_and_slope(layer, points):
    x = tf.constant(points, layer.compute_dtype)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x)
    return y.numpy(), tape.gradient(y, x).numpy()


@pytest.mark.parametrize(
    ("name", "options", "x", "y"),
    [
        ("elu", {}, [-0.9, -1e-10], [-0.59343034, -1e-10]),
        ("selu", {}, [-0.9], [-1.0433095]),
        ("gelu", {}, [-2, -1, 1, 2], [-0.04540229, -0.158808, 0.841192, 1.9545977]),
        ("gelu", {"approximate": False}, [-2, -1, 1, 2], [-0.04550028, -0.15865526, 0.8413447, 1.9544997]),
        ("gelu", {"approximate": False}, [-5], [-1.4332578593959696e-6]),
        ("isrlu", {}, [-1], [-0.70710678]),
        ("isrlu", {"alpha": 3}, [-1], [-0.5]),
        ("leaky_relu", {"slope": 2}, [-1, 3], [-2, 3]),
        ("leaky_relu", {"slope": -2}, [-1, 3], [2, 3]),
        ("prelu", {}, [-4, 3], [-1, 3]),
        ("poly3", {}, [-4, 3], [-4, 3]),
        ("neg_pos_poly", {}, [-4, 3], [0, 3]),
    ],
)
@pytest.mark.usefixtures("either_way")
def test_known_values(name, options, x, y):
    np.testing.assert_allclose(value_and_slope(actlib.get(name, **options), x)[0], y, 2e-6)


def test_known_slopes():
    assert value_and_slope(actlib.ELU(dtype="float64"), [-40])[1] == pytest.approx([4.248354255291589e-18], 1e-14, 0)
    assert value_and_slope(actlib.ISRLU(), [-1])[1] == pytest.approx([0.35355339])
    assert value_and_slope(actlib.ReLU(), [0])[1] == [0]


@pytest.mark.usefixtures("either_way")
def test_prelu_per_channel_learns_like_stock_keras():
    x = tf.constant(np.random.default_rng(0).normal(size=(37, 5, 3)), "float32")
    gradients = []
    for layer in (actlib.PReLU(per_channel=True), keras.layers.PReLU(keras.initializers.Constant(0.25), shared_axes=1)):
        with tf.GradientTape() as tape:
            y = layer(x) ** 2
        gradients.append(np.ravel(tape.gradient(y, layer.weights[0])))
    np.testing.assert_allclose(*gradients, 1e-5)


@pytest.mark.usefixtures("either_way")
def test_a_gradient_penalty_trains_in_a_graph():
    layer = actlib.Poly2()

    @tf.function(input_signature=[tf.TensorSpec([None, 1])])
    def penalty_gradient(x):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = layer(x)
            penalty = inner.gradient(y, x) ** 2
        return outer.gradient(penalty, layer.theta)

    # The penalty is the sum of (a1 + 2 a2 x)**2, at a1 = 1 and a2 = 0.
    np.testing.assert_allclose(penalty_gradient([[1.0], [2.0]]), [0, 4, 12])


@pytest.mark.parametrize("in_graph", [False, True])
def test_ever_new_shapes_compile_a_bounded_number_of_kernels(in_graph):
    layer, seen = actlib.ELU(alpha=7 + in_graph), set()

    def kernel(x, theta):
        tf.numpy_function(lambda size: seen.add(int(size)), [tf.size(x)], [])
        return x

    Kernels.of(layer, tf.float32).forward = tf.function(kernel)
    call = tf.function(lambda x: taped(layer, x), [tf.TensorSpec([None])]) if in_graph else layer
    for size in range(5000, 8000, 5):
        assert call(tf.ones(size)).shape == [size]
    assert 0 < len(seen) <= 32


@given(
    st.lists(st.floats(-50, 50, width=32), min_size=8, max_size=8),
    st.sampled_from(["elu", "selu", "isrlu", "softplus"]),
)
def test_monotonic_activations_keep_order(points, name):
    y, slope = value_and_slope(actlib.get(name), sorted(points))
    assert (np.diff(y) >= -2e-7).all()
    assert (slope >= 0).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gleu", {}, "Did you mean 'gelu'.*relu, elu"),
        ("isrlu", {"alpha": 0}, "above 0"),
        ("isrlu", {"alpha": float("nan")}, "finite"),
        ("isrlu", {"alpha": [1]}, "finite"),
        ("gelu", {"approximate": "False"}, "True or False"),
        ("elu", {"beta": 1}, "no option 'beta'.*alpha"),
    ],
)
def test_bad_arguments_name_the_choices_or_the_range(name, options, message):
    with pytest.raises(ValueError, match=message):
        actlib.get(name, **options)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_inside_a_recurrent_loop_it_trains_like_stock_keras(jit_compile):
    x, weights = np.random.default_rng(0).normal(size=(37, 4, 3)), []
    for activation in (actlib.ELU(), "elu"):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((4, 3)), keras.layers.SimpleRNN(2, activation)])
        model.compile("sgd", "mse", jit_compile=jit_compile)
        model.fit(x, x[:, 0, :2], batch_size=35, verbose=0, shuffle=False)
        weights.append(model.get_weights()[1])
    np.testing.assert_allclose(*weights, atol=1e-6)


def test_no_tensor_is_copied_to_the_host_to_learn_its_size(python):
    code = """
import actlib, tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
tf.compat.v1.disable_eager_execution()
x = tf.compat.v1.placeholder("float32", [None, 64])
# A device function would place the host's part too, so the graph is placed afterwards, as a GPU's is.
with tf.GradientTape():
    y = actlib.GELU()(tf.sin(x))
graph = tf.compat.v1.get_default_graph().as_graph_def()
for node in graph.node:
    node.device = "/CPU:0" if node.device else "/CPU:1"
with tf.Graph().as_default(), tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(device_count={"CPU": 2})) as session:
    tf.import_graph_def(graph, name="")
    options, run = tf.compat.v1.RunOptions(output_partition_graphs=True), tf.compat.v1.RunMetadata()
    session.run(y.op.name, {x.name: [[1.0] * 64] * 5}, options, run)
(host,) = [part for part in run.partition_graphs if part.node[0].device.endswith("CPU:0")]
print({tf.as_dtype(node.attr["tensor_type"].type).name for node in host.node if node.op == "_Recv"})
"""
    assert python("-c", code).out == "{'int32'}\n"


def test_a_traced_step_does_not_depend_on_what_ran_before():
    def operations():
        layer = actlib.ISRLU(alpha=1.25, name="same")
        step = tf.function(lambda x: tf.gradients(taped(layer, x), x), autograph=False)
        graph = step.get_concrete_function(tf.TensorSpec([None, 7])).graph.as_graph_def()
        # TensorFlow numbers every function and custom gradient of a process.
        bodies = [graph.node, *(function.node_def for function in graph.library.function)]
        return sorted(re.sub(r"(CustomGradient-|__inference\w+_)\d+", "", str(node)) for b in bodies for node in b)

    first = operations()
    for size in range(5000, 5020):
        actlib.ISRLU(alpha=1.25)(tf.ones(size))
    assert operations() == first


def test_changing_one_layers_option_leaves_other_layers_alone(compiled):
    changed, other = actlib.LeakyReLU(0.375), actlib.LeakyReLU(0.375)
    changed(tf.ones(1))
    changed.slope = 0.5
    assert [value_and_slope(layer, [-1])[1] for layer in (other, changed)] == [0.375, 0.5]


@pytest.mark.parametrize("name", ["prelu", "snake(per_channel=True)"])
def test_one_learnt_activation_in_several_places_reloads_as_one(name, tmp_path):
    shared, x = actlib.get(name), np.random.default_rng(0).normal(size=(5, 4))
    stack = [keras.layers.Dense(8, shared), keras.layers.Dense(8, shared), keras.layers.Dense(8), shared]
    model = keras.Sequential([keras.Input((4,)), *stack])
    shared.theta.assign(shared.theta * 0.7)
    model.save(tmp_path / "shared.keras")
    loaded = keras.saving.load_model(tmp_path / "shared.keras")
    np.testing.assert_allclose(loaded(x), model(x), 1e-6)
    assert loaded.layers[0].activation is loaded.layers[1].activation is loaded.layers[3]


def test_channels_can_come_first():
    x, slopes = -np.ones((2, 3, 5, 5), "float32"), np.array([0.1, 0.2, 0.3], "float32")
    layer = actlib.get("prelu(per_channel=True, axis=1)")
    layer.build(x.shape)
    layer.theta.assign(slopes)
    np.testing.assert_allclose(layer(x), x * slopes[:, None, None])


def test_learnt_built_ins_start_as_their_papers_say():
    x = np.linspace(-3, 3, 61, dtype="float32")
    np.testing.assert_allclose(actlib.Rational()(x), np.maximum(x, x / 100), atol=0.035)
    np.testing.assert_allclose(actlib.XIELU()(x), np.where(x > 0, x * x, np.expm1(x) - x) * 0.8 + x / 2, 1e-5, 1e-6)
    np.testing.assert_allclose(actlib.Snake(a=0)(x), x)


def test_another_backend_is_named_when_actlib_is_used_and_not_before(python):
    code = """
import keras
keras.config.backend = lambda: "jax"
import actlib
try:
    actlib.get("relu")
except actlib.UserError as error:
    print(error)
"""
    assert "its backend is jax. Set KERAS_BACKEND=tensorflow" in python("-c", code).out


def test_every_listed_name_exists_and_every_layer_is_listed():
    assert all(getattr(actlib, name) for name in dir(actlib))
    assert {type(actlib.get(name)).__name__ for name in actlib.names()} <= set(dir(actlib))


def test_curves_keeps_a_users_file_and_redraws_its_own(cli, tmp_path):
    (tmp_path / "activations.pdf").write_text("my notes")
    for rows in ("isrlu(alpha=2),swiglu", "relu"):
        assert cli("curves", "--activations", rows, "--out", ".").out == "activations-2.png\n"
    assert (tmp_path / "activations.pdf").read_text() == "my notes"


def test_a_model_that_version_0_1_saved_gives_the_outputs_that_it_gave_then():
    """It has each of that version's activations with moved parameters, and a registered one."""
    actlib.register("arctan", tf.atan)
    model = keras.saving.load_model(Path(__file__).with_name("release.keras"))
    then = np.loadtxt(Path(__file__).with_name("release_outputs.txt"))
    np.testing.assert_allclose(model(np.array([[-1.5, 0.25, 2.0]]))[0], then, 1e-5)
