"""What must hold for every registered activation. A new one needs a line in REFERENCES."""

import contextlib
import io
import re

import keras
import mpmath as mp
import numpy as np
import pytest
import tensorflow as tf

import actlib

mp.mp.dps = 60
SELU_SCALE, SELU_ALPHA = mp.mpf("1.0507009873554804934193349852946"), mp.mpf("1.6732632423543772848170429916717")


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def polynomial(x, coefficients):
    return sum(c * x**k for k, c in enumerate(coefficients))


def xielu(x, t):
    alpha_p, alpha_n = mp.log1p(mp.exp(t[0])), 0.5 + mp.log1p(mp.exp(t[1]))
    return alpha_p * x**2 + x / 2 if x > 0 else alpha_n * mp.expm1(x) - alpha_n * x + x / 2


REFERENCES = {
    "relu": lambda x, t: max(x, 0),
    "elu": lambda x, t: x if x > 0 else mp.expm1(x),
    "selu": lambda x, t: SELU_SCALE * (x if x > 0 else SELU_ALPHA * mp.expm1(x)),
    "gelu": lambda x, t: x / 2 * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))),
    "gelu exact": lambda x, t: x * mp.ncdf(x),
    "isrlu": lambda x, t: x if x >= 0 else x / mp.sqrt(1 + x * x),
    "tanh": lambda x, t: mp.tanh(x),
    "sigmoid": lambda x, t: logistic(x),
    "swish": lambda x, t: x * logistic(x),
    "leaky_relu": lambda x, t: x if x > 0 else x / 100,
    "sine": lambda x, t: mp.sin(x),
    "chebyshev2": lambda x, t: mp.chebyt(2, x),
    "chebyshev3": lambda x, t: mp.chebyt(3, x),
    "mish": lambda x, t: x * mp.tanh(mp.log1p(mp.exp(x))),
    "softplus": lambda x, t: mp.log1p(mp.exp(x)),
    "squared_relu": lambda x, t: max(x, 0) ** 2,
    "hard_swish": lambda x, t: x * min(max(x + 3, 0), 6) / 6,
    "silu": lambda x, t: x * logistic(x),
    "identity": lambda x, t: x,
    "relu6": lambda x, t: min(max(x, 0), 6),
    "celu": lambda x, t: max(0, x) + min(0, mp.expm1(x)),
    "softsign": lambda x, t: x / (1 + abs(x)),
    "hard_sigmoid": lambda x, t: min(max(x + 3, 0), 6) / 6,
    "snake": lambda x, t: x + mp.sin(t[0] * x) ** 2 / t[0],
    "xielu": xielu,
    "own": lambda x, t: x * mp.tanh(t[0] * x),
    "rational": lambda x, t: polynomial(x, t[:6]) / (1 + abs(polynomial(x, [0, *t[6:]]))),
    "prelu": lambda x, t: x if x > 0 else t[0] * x,
    "poly2": polynomial,
    "poly3": polynomial,
    "neg_pos_poly": lambda x, t: polynomial(x, t[:4] if x < 0 else t[4:]),
}
BUILT_IN = [*actlib.names(), "gelu exact"]
NAMES = [*BUILT_IN, "own"]
LEARNT = ["prelu", "poly2", "poly3", "neg_pos_poly", "snake", "xielu", "rational", "own"]
IN_KERAS = ["relu", "elu", "selu", "gelu exact", "tanh", "sigmoid", "swish", "silu", "mish", "softplus", "hard_swish"]
IN_KERAS += ["relu6", "celu", "softsign", "hard_sigmoid"]
POINTS = np.concatenate([np.random.default_rng(0).uniform(-6, 6, 26), [-30.5, -1e-3, 1e-3, 12.25, 30.5, 2.5]])
every = pytest.mark.parametrize("name", NAMES)
both_ways = pytest.mark.usefixtures("either_way")


def make(name, moved=True, **options):
    if name == "own":
        actlib.register(name, lambda x, a: x * tf.tanh(a * x), parameters={"a": 1.0})
    layer = actlib.GELU(approximate=False, **options) if name == "gelu exact" else actlib.get(name, **options)
    for weight in layer.weights if moved else []:
        weight.assign(np.random.default_rng(1).integers(1, 8, weight.shape) / 8)
    return layer


def theta(layer):
    return [mp.mpf(float(value)) for weight in layer.weights for value in np.ravel(weight.numpy())]


def exact(name, layer, points, order=0):
    def function(x):
        return REFERENCES[name](x, theta(layer))

    return np.array(
        [float(mp.diff(function, mp.mpf(float(x)), order, h=mp.mpf(2) ** -130 * max(abs(float(x)), 1))) for x in points]
    )


def forward_and_back(layer, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x)
    return y, *tape.gradient(y, [x, *layer.trainable_weights])


def in_graph(function):
    return tf.function(lambda x: function(x), autograph=False)


def reverse(function):
    def derivative(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tf.convert_to_tensor(tape.gradient(y, x, unconnected_gradients="zero"))

    return derivative


def forward(function):
    def derivative(x):
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
            y = function(x)
        return accumulator.jvp(y, unconnected_gradients="zero")

    return derivative


def jacobian(function):
    def diagonal(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tf.linalg.diag_part(tape.jacobian(y, x))

    return diagonal


def vectorized(function):
    return lambda x: tf.vectorized_map(function, x[:, None])[:, 0]


# The order of the derivative that each gives, and how it is made from a function.
TRANSFORMS = {
    "forward in a graph": (1, lambda f: in_graph(forward(f))),
    "forward around a graph": (1, lambda f: forward(in_graph(f))),
    "reverse around a graph": (1, lambda f: reverse(in_graph(f))),
    "jacobian": (1, jacobian),
    "reverse around vectorized_map": (1, lambda f: in_graph(reverse(vectorized(f)))),
    "recomputed": (1, lambda f: in_graph(reverse(tf.recompute_grad(lambda x: f(x))))),
    "forward over reverse": (2, lambda f: in_graph(forward(reverse(f)))),
    "reverse over forward": (2, lambda f: in_graph(reverse(forward(f)))),
    "forward over forward": (2, lambda f: forward(forward(f))),
}


@every
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 3e-6)])
@both_ways
def test_value_and_gradient_match_mpmath(name, dtype, tolerance):
    layer, x = make(name, dtype=dtype), POINTS.astype(dtype)
    y, slope, *_ = forward_and_back(layer, tf.constant(x))
    np.testing.assert_allclose(y, exact(name, layer, x), tolerance, tolerance)
    np.testing.assert_allclose(slope, exact(name, layer, x, 1), tolerance, tolerance)
    np.testing.assert_allclose(in_graph(layer)(x), y, tolerance, tolerance)
    assert actlib.check_gradients(layer) < 1e-6


@every
@both_ways
def test_second_derivatives_match_mpmath(name):
    layer, x = make(name, dtype="float64"), tf.constant(POINTS)
    with tf.GradientTape() as outer:
        outer.watch(x)
        slope = forward_and_back(layer, x)[1]
    curvature = outer.gradient(slope, x, unconnected_gradients="zero")
    np.testing.assert_allclose(curvature, exact(name, layer, POINTS, 2), 1e-9, 1e-9)


@every
def test_tensorflows_transforms_give_the_true_derivatives(name, compiled):
    layer, points = make(name), POINTS[:8].astype("float32")
    if np.isclose(*exact(name, layer, [-1e-12, 1e-12], 1)):
        points[0] = 0  # Where the pieces of a smooth function meet, autodiff of a careless formula is wrong.
    layer(points)
    for transform, (order, apply) in TRANSFORMS.items():
        kept = slice(order - 1, None)
        found = apply(layer)(tf.constant(points))[kept]
        np.testing.assert_allclose(found, exact(name, layer, points[kept], order), 2e-4, 2e-5, err_msg=transform)


@pytest.mark.parametrize("name", ["gelu", "prelu"])
@pytest.mark.parametrize(
    "flow",
    [
        lambda f, x: tf.cond(tf.size(x) > 0, lambda: f(x), lambda: x),
        lambda f, x: tf.map_fn(f, x[:, None])[:, 0],
    ],
)
def test_gradients_pass_through_control_flow(name, flow, compiled):
    layer, x = make(name), POINTS.astype("float32")
    slope = tf.function(reverse(lambda x: flow(layer, x)), [tf.TensorSpec([None])], autograph=False)
    np.testing.assert_allclose(slope(x), exact(name, layer, x, 1), 1e-5, 1e-5)


@pytest.mark.parametrize("name", ["isrlu", "prelu"])
def test_a_tape_outside_the_function_sees_through_a_branch_that_takes_its_input(name, compiled):
    layer, x = make(name), POINTS.astype("float32")
    layer(x)
    branch = tf.function(lambda x: tf.cond(tf.size(x) > 0, lambda: layer(x), lambda: x), [tf.TensorSpec([None])])
    np.testing.assert_allclose(reverse(branch)(tf.constant(x)), exact(name, layer, x, 1), 1e-5, 1e-5)


@every
@both_ways
def test_huge_inputs_are_right_wherever_the_truth_fits_and_nan_stays_nan(name):
    layer, huge = make(name, moved=False), np.array([-1e30, -1e15, -1000, -100, 100, 1000, 1e15, 1e30], "float32")
    if name in ("sine", "snake"):
        huge = huge[2:6]
    x = tf.constant(np.resize(np.append(huge, np.nan), len(POINTS)), "float32")
    results = forward_and_back(layer, x)
    for order in (0, 1):
        truth, found = exact(name, layer, huge, order), results[order].numpy()
        fits = np.abs(truth) < 3e38
        np.testing.assert_allclose(found[: len(huge)][fits], truth[fits], 1e-5, 1e-6)
        assert np.isnan(found[len(huge)])
    np.testing.assert_allclose(in_graph(layer)(x), results[0], 1e-5, 1e-6)


def test_sine_in_xla_is_right_for_floats_of_every_size():
    random, layer = np.random.default_rng(0), make("sine")
    sizes = random.normal(size=4000) * 10 ** random.uniform(-30, 37, 4000)
    x = np.concatenate([sizes, np.arange(-400, 400) * np.pi / 2, [3.4e38, np.inf, np.nan]]).astype("float32")
    y, slope = tf.function(lambda x: forward_and_back(layer, x), jit_compile=True, autograph=False)(x)
    for found, function in [(y, mp.sin), (slope, mp.cos)]:
        truth = [float(function(float(each))) for each in x[:-2]]
        np.testing.assert_allclose(found[:-2], truth, 1.2e-7, 2e-15)  # The rounding of float32, and of the phase.
        assert np.abs(found[:-2]).max() <= 1
        assert np.isnan(found[-2:]).all()


@pytest.mark.parametrize("name", ["sine", "snake"])
def test_waves_in_xla_have_the_true_higher_derivatives(name):
    layer, x = make(name), np.append(POINTS, 0).astype("float32")
    layer(x)
    for order, function in [(2, reverse(reverse(layer))), (3, reverse(reverse(reverse(layer))))]:
        found = tf.function(function, jit_compile=True, autograph=False)(x)
        np.testing.assert_allclose(found, exact(name, layer, x, order), 1e-5, 1e-5)


@every
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@both_ways
def test_half_precision_gives_the_policys_dtype_and_float32_parameters(name, policy):
    layer = make(name, moved=False, dtype=policy)
    x = tf.cast(np.append(POINTS[:26], [-60, 60]), layer.compute_dtype)  # 60**3 is past float16.
    y, slope, *learnt = forward_and_back(layer, x)
    assert y.dtype == slope.dtype == layer.compute_dtype
    for order, found in enumerate([y, slope]):
        truth = exact(name, layer, np.asarray(x, float), order)
        fits = np.abs(truth) < 65000
        np.testing.assert_allclose(np.asarray(found, float)[fits], truth[fits], 0.01, 1e-4)
    assert [gradient.dtype for gradient in learnt] == [tf.float32] * (name in LEARNT)
    assert all(np.isfinite(gradient).all() for gradient in learnt)


@every
def test_any_rank_an_empty_batch_and_masks_pass_through(name):
    layer = make(name)
    scalar = layer(tf.constant(POINTS[0], "float32")).numpy()  # Keras builds no layer for an unknown rank.
    anything = tf.function(lambda x: forward_and_back(layer, x)[:2], [tf.TensorSpec(None)], autograph=False)
    flat = anything(POINTS.astype("float32"))[0].numpy()
    for shape in [(4, 8), (2, 2, 2, 2, 2)]:
        np.testing.assert_allclose(anything(POINTS.astype("float32").reshape(shape))[0], flat.reshape(shape), 1e-6)
    assert [part.shape for part in anything(tf.zeros([0, 3]))] == [(0, 3)] * 2
    assert scalar == pytest.approx(flat[0], rel=1e-5)
    masked = layer(keras.layers.Embedding(3, 16, mask_zero=True)(np.array([[1, 0]])))
    assert masked._keras_mask.numpy().tolist() == [[True, False]]


@pytest.mark.parametrize("name", LEARNT)
@pytest.mark.parametrize("mode", ["eager", "graph", "xla", "fit"])
def test_learnt_parameters_get_the_right_gradient(name, mode, compiled):
    layer, points = make(name), np.resize(POINTS[:26], 37).astype("float32")  # 37 rows are padded.
    start = theta(layer)
    truth = [
        float(
            mp.diff(
                lambda v, k=k: sum(REFERENCES[name](float(x), [*start[:k], v, *start[k + 1 :]]) for x in points), value
            )
        )
        for k, value in enumerate(start)
    ]
    if mode == "fit":
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, layer, kernel_initializer="ones")])
        model.compile(keras.optimizers.SGD(1.0), lambda _, y: 37 * y)
        model.fit(points[:, None], points, batch_size=64, verbose=0)
        found = np.array(start, float) - np.ravel(layer.theta.numpy())
    else:
        step = tf.function(lambda x: forward_and_back(layer, x), [tf.TensorSpec([None, 1])], jit_compile=mode == "xla")
        found = (step.python_function if mode == "eager" else step)(tf.constant(points[:, None]))[2]
    np.testing.assert_allclose(np.ravel(found), truth, 1e-4, 1e-3)


@pytest.mark.parametrize("name", LEARNT)
@both_ways
def test_a_frozen_activation_learns_nothing_but_passes_gradients_on(name):
    layer, x = make(name, trainable=False), tf.constant(POINTS, "float32")
    with tf.GradientTape() as tape:
        y = layer(x)
    assert tape.gradient(y, layer.theta.value) is None
    np.testing.assert_allclose(forward_and_back(layer, x)[1], exact(name, layer, x, 1), 1e-5, 1e-5)


@pytest.mark.parametrize("name", IN_KERAS)
def test_agrees_with_stock_keras(name):
    stock, x = keras.layers.Activation(name.split()[0]), tf.constant(POINTS, "float32")
    np.testing.assert_allclose(forward_and_back(make(name), x), forward_and_back(stock, x), 1e-5, 2e-6)


@pytest.fixture(scope="module")
def zoo():
    """A model with every activation, as a layer and as an argument; an input; and its output."""
    inputs = keras.Input((4,))
    layers = [make(name) for name in BUILT_IN] + [keras.layers.Dense(4, make(name)) for name in BUILT_IN]
    layers += [actlib.ISRLU(alpha=2.5), actlib.PReLU(0.1, per_channel=True), actlib.LeakyReLU(3)]
    model = keras.Model(inputs, keras.layers.Concatenate()([layer(inputs) for layer in layers]))
    x = POINTS[:24].reshape(6, 4).astype("float32")
    return model, x, model(x).numpy()


def test_a_saved_model_reloads_in_a_new_process(zoo, tmp_path, python):
    model, x, y = zoo
    model.save(tmp_path / "zoo.keras")
    np.save(tmp_path / "x.npy", x)
    code = "import actlib, keras, numpy as np; np.save('y', keras.saving.load_model('zoo.keras')(np.load('x.npy')))"
    python("-c", code, cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), y, 1e-6)


def test_a_stock_copy_gives_the_same_outputs_where_actlib_cannot_be_imported(zoo, tmp_path, python):
    model, x, y = zoo
    actlib.to_keras(model).save(tmp_path / "zoo.keras")
    np.save(tmp_path / "x.npy", x)
    code = """
import sys
sys.modules["actlib"] = None
import keras, numpy as np
np.save("y", keras.saving.load_model("zoo.keras")(np.load("x.npy")))
"""
    python("-c", code, cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), y, 1e-5, 1e-5)


def test_saved_model_and_tflite_exports_give_the_same_outputs(zoo, tmp_path):
    model, x, y = zoo
    model.export(tmp_path / "zoo", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "zoo")
    np.testing.assert_allclose(loaded.serve(x), y, 1e-5, 1e-5)
    np.testing.assert_allclose(reverse(loaded.serve)(tf.constant(x)), reverse(model)(tf.constant(x)), 1e-4, 1e-4)
    saved = (tmp_path / "zoo/saved_model.pb").read_bytes()
    assert [word for word in (b"PadV2", b"FloorMod", b"XlaMustCompile") if word in saved] == []
    lite = tf.lite.Interpreter(model_content=tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "zoo")).convert())
    runner = lite.get_signature_runner()
    (found,) = runner(**dict.fromkeys(runner.get_input_details(), x)).values()
    np.testing.assert_allclose(found, y, 1e-4, 1e-4)


def in_tflite(functions, int8):
    """Converts the functions side by side. Gives the operations, and each one's largest error over its range."""
    x = np.linspace(-3, 3, 200, dtype="float32")[None]
    side_by_side = tf.function(lambda **inputs: {key: functions[key](x) for key, x in inputs.items()}, autograph=False)
    module = tf.Module()
    module.weights = [weight.value for each in functions.values() for weight in getattr(each, "weights", [])]
    traced = side_by_side.get_concrete_function(**{key: tf.TensorSpec([None, 200], name=key) for key in functions})
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], module)
    if int8:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: [dict.fromkeys(functions, x)]
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    content = converter.convert()
    found = tf.lite.Interpreter(model_content=content).get_signature_runner()(**dict.fromkeys(functions, x))
    with contextlib.redirect_stdout(io.StringIO()) as listing:
        tf.lite.experimental.Analyzer.analyze(model_content=content)
    truth = {key: function(tf.constant(x)).numpy() for key, function in functions.items()}
    errors = {key: np.abs(found[key] - y).max() / np.ptp(y) for key, y in truth.items()}
    return sorted(re.findall(r"Op#\d+ (\w+)", listing.getvalue())), errors


def test_tflite_gets_keras_own_operations():
    names = [name for name in IN_KERAS if name != "celu"]  # Ours is one ELU, and Keras's is four operations.
    ours = {name.split()[0]: make(name) for name in names} | {"prelu": make("prelu", per_channel=True)}
    theirs = {key: keras.activations.get(key) for key in ours if key != "prelu"} | {"prelu": keras.layers.PReLU("ones")}
    for functions in (ours, theirs):
        functions["prelu"].build((None, 200))
    operations = in_tflite(ours, int8=False)[0]
    assert {"GELU", "HARD_SWISH", "PRELU"} <= set(operations)
    assert operations == in_tflite(theirs, int8=False)[0]


def test_in_int8_every_activation_loses_what_keras_own_does_or_a_few_percent():
    _, ours = in_tflite({name.replace(" ", "_"): make(name, moved=False) for name in BUILT_IN}, int8=True)
    _, theirs = in_tflite({name: keras.activations.get(name) for name in IN_KERAS if " " not in name}, int8=True)
    assert {name: error for name, error in ours.items() if error > max(0.05, 1.1 * theirs.get(name, 0))} == {}
