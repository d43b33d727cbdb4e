"""Gated units, and the starting weights that suit an activation."""

import keras
import numpy as np
import pytest
from scipy.special import expit

import actlib

X = np.random.default_rng(0).normal(size=(5, 7, 48)).astype("float32")
GATES = {
    "glu": expit,
    "reglu": lambda z: np.maximum(z, 0),
    "geglu": lambda z: keras.activations.gelu(z, approximate=True),
    "swiglu": lambda z: z * expit(z),
    "gated(leaky_relu(slope=0.5))": lambda z: np.maximum(z, z / 2),
}


@pytest.mark.parametrize("row", GATES)
def test_a_gated_block_follows_its_formula_and_is_saved(row, tmp_path):
    block = actlib.maker(row).feed_forward(192, 48, use_bias=False)
    model = keras.Sequential([keras.Input((7, 48)), block])
    w, v, w2 = model.get_weights()
    assert w.shape == (48, 128)  # Two thirds of the width, as in the paper.
    model.save(tmp_path / "block.keras")
    for each in (model, keras.saving.load_model(tmp_path / "block.keras")):
        np.testing.assert_allclose(each(X), (np.asarray(GATES[row](X @ w)) * (X @ v)) @ w2, atol=1e-5)


@pytest.mark.parametrize(("inputs", "hidden", "out"), [(784, 300, 10), (8, 64, 200), (1, 50, 1)])
def test_a_gated_block_has_the_plain_ones_weights_to_half_a_unit(inputs, hidden, out):
    plain, gated = (actlib.maker(row).feed_forward(hidden, out) for row in ("relu", "swiglu"))
    for block in (plain, gated):
        block.build((None, inputs))
    assert plain.count_params() == (inputs + 1) * hidden + (hidden + 1) * out
    assert abs(gated.count_params() - plain.count_params()) <= (2 * (inputs + 1) + out) / 2


def test_the_plain_hidden_half_is_a_dense_layer_and_a_gated_ones_halves_differ():
    start = {"kernel_initializer": keras.initializers.GlorotUniform(3)}
    activation = actlib.maker("elu")
    np.testing.assert_allclose(
        activation.feed_forward(9, **start)(X), keras.layers.Dense(9, "elu", **start)(X), atol=1e-6
    )
    assert (activation.made, activation.gated) == (1, False)
    keras.utils.set_random_seed(0)
    for seed in (3, None):
        gated = actlib.maker("glu").feed_forward(9, kernel_initializer=keras.initializers.GlorotUniform(seed))
        assert gated(X).shape == (5, 7, 6)
        assert abs(np.corrcoef(np.ravel(gated.expand.kernel), np.ravel(gated.linear.kernel))[0, 1]) < 0.2


@pytest.mark.parametrize("row", ["swiglu", "gated(mish)"])
def test_a_gated_row_has_no_plain_layer(row):
    activation = actlib.maker(row)
    assert activation.gated
    with pytest.raises(actlib.NeedsFeedForward, match="feed_forward"):
        activation()


@pytest.mark.parametrize(
    ("row", "message"),
    [("gated", "as in gated"), ("gated(glu)", "gated already"), ("gated(x)", "Unknown"), ("glu(a=1)", "no option")],
)
def test_a_mistaken_gated_row_is_refused_at_once(row, message):
    with pytest.raises(actlib.UserError, match=message):
        actlib.maker(row)


@pytest.mark.parametrize(("row", "twin"), [("relu", "HeNormal"), ("reglu", "HeNormal"), ("selu", "LecunNormal")])
def test_the_initializer_is_hes_for_relu_and_lecuns_for_selu(row, twin):
    np.testing.assert_array_equal(actlib.initializer(row, 4)((20, 9)), getattr(keras.initializers, twin)(4)((20, 9)))


@pytest.mark.parametrize("row", ["tanh", "sigmoid", "xielu", "snake(per_channel=True)"])
def test_the_initializer_keeps_a_variance_of_1(row):
    activation, z = actlib.maker(row), np.random.default_rng(0).normal(size=(200, 500))
    after = keras.layers.Dense(500, kernel_initializer=activation.initializer(0))(activation()(z))
    assert np.var(after) == pytest.approx(1, rel=0.15)
