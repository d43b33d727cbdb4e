"""Stock copies of whole models. The contract test copies every activation."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import actlib
from actlib.models.layers import FourierConv2D, FusedBatchNormalization


def copied(model, x):
    """The stock copy, once it is seen to give the same outputs from moved weights, and to hold nothing of ours."""
    random = np.random.default_rng(0)
    model(x)
    model.set_weights([w + random.uniform(0, 0.1, w.shape) for w in model.get_weights()])
    copy = actlib.to_keras(model)
    assert "actlib" not in json.dumps(keras.saving.serialize_keras_object(copy))
    keras.tree.map_structure(lambda a, b: np.testing.assert_allclose(a, b, 2e-4, 2e-4), copy(x), model(x))
    assert not {id(weight) for weight in copy.weights} & {id(weight) for weight in model.weights}
    return copy


def test_the_cnns_layers_become_keras_own_and_one_activation_can_serve_two_ranks():
    shared = actlib.get("isrlu")
    stack = [FourierConv2D(2, 5, padding="same", activation=shared), FusedBatchNormalization()]
    stack += [actlib.PReLU(per_channel=True, axis=1), layers.GlobalAveragePooling2D()]
    stack += [layers.Dense(3, shared), layers.Dense(3, actlib.ReLU())]
    model = keras.Sequential([keras.Input((32, 32, 16)), *stack])
    copy = copied(model, np.random.default_rng(0).normal(size=(2, 32, 32, 16)))
    assert [type(layer) for layer in copy.layers[:2]] == [layers.Conv2D, layers.BatchNormalization]
    assert copy.layers[-1].activation is keras.activations.relu


def test_the_fourier_convolution_exports_as_a_plain_one(tmp_path):
    keras.Sequential([keras.Input((32, 32, 16)), FourierConv2D(2, 5, padding="same")]).export(tmp_path, verbose=False)
    assert b"MatMul" not in (tmp_path / "saved_model.pb").read_bytes()


def test_gated_blocks_wrappers_inner_models_masks_and_named_inputs_are_kept():
    tokens, extra = keras.Input((4,), dtype="int32", name="tokens"), keras.Input((2,), name="extra")
    x = layers.Embedding(5, 6, mask_zero=True)(tokens)
    x = actlib.maker("gated(snake)").feed_forward(9, 6)(actlib.Poly3()(x))
    x = layers.TimeDistributed(actlib.maker("swiglu").feed_forward(6))(x)
    x = layers.Bidirectional(layers.SimpleRNN(2, actlib.PReLU()))(x)
    inner = keras.Sequential([keras.Input((2,)), layers.Dense(2, actlib.GELU())])
    model = keras.Model({"tokens": tokens, "extra": extra}, {"a": x * 2, "b": inner(inner(extra))})
    copied(model, {"tokens": np.array([[1, 2, 0, 0], [3, 4, 1, 0]]), "extra": np.ones((2, 2))})


def test_a_registered_function_is_rewritten_in_keras_operations():
    @tf.function
    def inner(x):
        return tf.nn.silu(x) + tf.nn.leaky_relu(x, 0.3) + tf.cast(x > 1, x.dtype)

    actlib.register("mixed", lambda x: tf.where(x > 0, inner(x), tf.zeros_like(x)) + keras.ops.arctan(x) ** 2)
    copied(keras.Sequential([keras.Input((9,)), actlib.get("mixed")]), np.linspace(-2, 2, 9)[None])


class Block(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner = actlib.GELU()

    def call(self, x):
        return self.inner(x)


def test_what_cannot_be_copied_is_named():
    actlib.register("bessel", tf.math.bessel_i0e)
    for layer, message in [(actlib.get("bessel"), "bessel .* BesselI0e"), (Block(name="mine"), "mine makes .* GELU")]:
        with pytest.raises(actlib.UserError, match=message):
            actlib.to_keras(keras.Sequential([keras.Input((2,)), layer]))
    with pytest.raises(actlib.UserError, match="knows its input"):
        actlib.to_keras(keras.Sequential([actlib.ReLU()]))


def test_a_swapped_block_is_refused_since_only_actlib_could_load_it():
    swapped = actlib.swap(keras.Sequential([keras.Input((2,)), Block(), layers.Dense(1)]), "elu")
    with pytest.raises(actlib.UserError, match="Only actlib can load"):
        actlib.to_keras(swapped)


@pytest.mark.parametrize("place", [lambda layer: layer, lambda layer: layers.Dense(2, activation=layer)])
def test_a_subclass_with_its_own_call_is_refused(place):
    class Doubled(actlib.Tanh):
        def call(self, x):
            return 2 * super().call(x)

    with pytest.raises(actlib.UserError, match=r"mine .* call of its own"):
        actlib.to_keras(keras.Sequential([keras.Input((2,)), place(Doubled(name="mine"))]))
