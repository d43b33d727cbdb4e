"""What must hold for every registered activation. A new one needs a line in REFERENCES."""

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
    "prelu": lambda x, t: x if x > 0 else t[0] * x,
    "poly2": polynomial,
    "poly3": polynomial,
    "neg_pos_poly": lambda x, t: polynomial(x, t[:4] if x < 0 else t[4:]),
}
NAMES = [*actlib.names(), "gelu exact"]
LEARNT = ["prelu", "poly2", "poly3", "neg_pos_poly"]
POINTS = np.concatenate([np.random.default_rng(0).uniform(-6, 6, 26), [-30.5, -1e-3, 1e-3, 12.25, 30.5, 2.5]])
every = pytest.mark.parametrize("name", NAMES)


def make(name, moved=True, **options):
    layer = actlib.GELU(approximate=False, **options) if name == "gelu exact" else actlib.get(name, **options)
    for weight in layer.weights if moved else []:
        weight.assign(np.random.default_rng(1).integers(1, 8, weight.shape) / 8)
    return layer


def theta(layer):
    return [mp.mpf(float(value)) for weight in layer.weights for value in np.ravel(weight.numpy())]


def exact(name, layer, points, order=0):
    def function(x):
        return REFERENCES[name](x, theta(layer))

    return np.array([float(mp.diff(function, mp.mpf(float(x)), order, relative=-130)) for x in points])


def forward_and_back(layer, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x)
    return y, *tape.gradient(y, [x, *layer.trainable_weights])


@every
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 3e-6)])
def test_value_and_gradient_match_mpmath(name, dtype, tolerance):
    layer, x = make(name, dtype=dtype), POINTS.astype(dtype)
    y, slope, *_ = forward_and_back(layer, tf.constant(x))
    np.testing.assert_allclose(y, exact(name, layer, x), tolerance, tolerance)
    np.testing.assert_allclose(slope, exact(name, layer, x, 1), tolerance, tolerance)
    assert actlib.check_gradients(layer) < 1e-6


@every
def test_second_derivatives_match_mpmath(name):
    layer, x = make(name, dtype="float64"), tf.constant(POINTS)
    with tf.GradientTape() as outer:
        outer.watch(x)
        slope = forward_and_back(layer, x)[1]
    curvature = outer.gradient(slope, x, unconnected_gradients="zero")
    np.testing.assert_allclose(curvature, exact(name, layer, POINTS, 2), 1e-9, 1e-9)


@every
def test_huge_inputs_are_right_wherever_the_truth_fits_and_nan_stays_nan(name):
    layer, huge = make(name, moved=False), np.array([-1e30, -1e15, -1000, -100, 100, 1000, 1e15, 1e30], "float32")
    if name == "sine":
        huge = huge[2:6]
    results = forward_and_back(layer, tf.constant(np.resize(np.append(huge, np.nan), len(POINTS)), "float32"))
    for order in (0, 1):
        truth, found = exact(name, layer, huge, order), results[order].numpy()
        fits = np.abs(truth) < 3e38
        np.testing.assert_allclose(found[: len(huge)][fits], truth[fits], 1e-5, 1e-6)
        assert np.isnan(found[len(huge)])


@every
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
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
def test_learnt_parameters_get_the_right_gradient(name, mode):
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
def test_a_frozen_activation_learns_nothing_but_passes_gradients_on(name):
    layer, x = make(name, trainable=False), tf.constant(POINTS, "float32")
    with tf.GradientTape() as tape:
        y = layer(x)
    assert tape.gradient(y, layer.theta.value) is None
    np.testing.assert_allclose(forward_and_back(layer, x)[1], exact(name, layer, x, 1), 1e-5, 1e-5)


@pytest.mark.parametrize(
    "name", ["relu", "elu", "selu", "gelu exact", "tanh", "sigmoid", "swish", "mish", "softplus", "hard_swish"]
)
def test_agrees_with_stock_keras(name):
    stock, x = keras.layers.Activation(name.split()[0]), tf.constant(POINTS, "float32")
    np.testing.assert_allclose(forward_and_back(make(name), x), forward_and_back(stock, x), 1e-5, 2e-6)


@pytest.fixture(scope="module")
def zoo():
    """A model with every activation, as a layer and as an argument; an input; and its output."""
    inputs = keras.Input((4,))
    layers = [make(name) for name in NAMES] + [keras.layers.Dense(4, make(name)) for name in NAMES]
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


def test_saved_model_and_tflite_exports_give_the_same_outputs(zoo, tmp_path):
    model, x, y = zoo
    model.export(tmp_path / "zoo", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "zoo")
    np.testing.assert_allclose(loaded.serve(x), y, 1e-5, 1e-5)
    lite = tf.lite.Interpreter(model_content=tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "zoo")).convert())
    runner = lite.get_signature_runner()
    (found,) = runner(**dict.fromkeys(runner.get_input_details(), x)).values()
    np.testing.assert_allclose(found, y, 1e-4, 1e-4)
