"""Particular values, options and failures."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import actlib
from actlib.activations.custom import register_file
from actlib.activations.fusion import Fused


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
def test_known_values(name, options, x, y):
    np.testing.assert_allclose(value_and_slope(actlib.get(name, **options), x)[0], y, 2e-6)


def test_known_slopes():
    assert value_and_slope(actlib.ELU(dtype="float64"), [-40])[1] == pytest.approx([4.248354255291589e-18], 1e-14, 0)
    assert value_and_slope(actlib.ISRLU(), [-1])[1] == pytest.approx([0.35355339])
    assert value_and_slope(actlib.ReLU(), [0])[1] == [0]


def test_prelu_per_channel_learns_like_stock_keras():
    x = tf.constant(np.random.default_rng(0).normal(size=(37, 5, 3)), "float32")
    gradients = []
    for layer in (actlib.PReLU(per_channel=True), keras.layers.PReLU(keras.initializers.Constant(0.25), shared_axes=1)):
        with tf.GradientTape() as tape:
            y = layer(x) ** 2
        gradients.append(np.ravel(tape.gradient(y, layer.weights[0])))
    np.testing.assert_allclose(*gradients, 1e-5)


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

    def kernel(tensors, theta):
        tf.numpy_function(lambda size: seen.add(int(size)), [tf.size(tensors[0])], [])
        return tensors

    Fused.of(layer, tf.float32).forward = tf.function(kernel)
    call = tf.function(layer, [tf.TensorSpec([None])]) if in_graph else layer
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
        ("elu", {"beta": 1}, "no option 'beta'.*alpha"),
    ],
)
def test_bad_arguments_name_the_choices_or_the_range(name, options, message):
    with pytest.raises(ValueError, match=message):
        actlib.get(name, **options)


@pytest.mark.parametrize("derivative", [None, lambda x: 1 / (1 + x * x)])
def test_an_own_activation_works_with_or_without_a_derivative(derivative, tmp_path):
    actlib.register("arctan", tf.atan, derivative)
    np.testing.assert_allclose(value_and_slope(actlib.get("arctan"), [1.0]), [[np.pi / 4], [0.5]], 1e-6)
    keras.Sequential([keras.Input((1,)), actlib.get("arctan")]).save(tmp_path / "own.keras")
    assert keras.saving.load_model(tmp_path / "own.keras")(np.ones((1, 1))).numpy() == pytest.approx(np.pi / 4)


def test_registering_a_name_again_takes_effect():
    for factor in (2.0, 3.0):
        actlib.register("scaled", lambda x, factor=factor: factor * x)
        assert actlib.get("scaled")(tf.ones(1)) == factor


@pytest.mark.parametrize(
    ("name", "functions", "message"),
    [
        ("own", [tf.sin, tf.sin], "derivative of own is wrong at x"),
        ("own", [tf.nn.softmax], "each element on its own"),
        ("own", [np.tanh], "tf or keras.ops"),
        ("../own", [tf.sin], "cannot name"),
    ],
)
def test_a_faulty_own_activation_is_refused_and_not_registered(name, functions, message):
    with pytest.raises(ValueError, match=message):
        actlib.register(name, *functions)
    assert name not in actlib.names()


def test_a_files_derivative_is_found_and_checked(tmp_path):
    (tmp_path / "own.py").write_text("def cube(x): return x**3\ndef cube_derivative(x): return 2 * x**2\n")
    with pytest.raises(ValueError, match="derivative of cube is wrong"):
        register_file(tmp_path / "own.py", "cube")


def test_a_wrong_parameter_gradient_is_caught():
    class Wrong(actlib.Poly2):
        def theta_gradient(self, x, theta, upstream):
            return super().theta_gradient(x, theta, upstream) * [1, 1, 2]

    with pytest.raises(ValueError, match=r"theta gradient .* index = 2"):
        actlib.check_gradients(Wrong())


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


def test_jacobians_can_be_taken():
    x = tf.constant([[-1.0, 2.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = actlib.ELU()(x)
    np.testing.assert_allclose(tape.batch_jacobian(y, x), [np.diag([np.exp(-1), 1])], 1e-6)
