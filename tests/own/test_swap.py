import keras
import numpy as np
import pytest
from keras import layers

import actlib
from actlib.training.sites import sites

RANDOM = np.random.default_rng(0)


def labels(model):
    return [site.label for site in sites(model)]


def network(hidden):
    """Every place that an activation can stand in. Those that are `hidden` should be swapped, and no other."""
    inputs = keras.Input((6, 4))
    shared = layers.Dense(4, hidden)
    x = shared(shared(layers.Normalization(mean=1, variance=4)(inputs)))
    x = keras.Sequential(
        [layers.Conv1D(4, 3, activation=hidden), layers.BatchNormalization(), layers.Activation(hidden)]
    )(x)
    gate = layers.Dense(4, "sigmoid")(layers.Dense(2, hidden)(layers.GlobalAveragePooling1D()(x)))
    x = layers.Multiply()([x, layers.Reshape((1, 4))(gate)])
    x = layers.TimeDistributed(layers.Dense(4, hidden))(x) * layers.Dense(4, "sigmoid")(x)
    x = layers.Lambda(lambda x: 2 * x)(layers.LSTM(3)(x))
    x = layers.Dense(3, "sigmoid" if hidden == "relu" else hidden)(x)
    head = keras.Sequential([keras.Input((3,)), layers.Dense(2, hidden), layers.Dense(2), layers.Activation("tanh")])
    return keras.Model(inputs, [head(x), layers.Flatten()(layers.Dense(1, "relu")(x))])


def test_hidden_activations_change_while_weights_outputs_and_gates_stay(capfd):
    model, expected, x = network("relu"), network("elu"), RANDOM.normal(size=(5, 6, 4))
    model.set_weights(
        [
            RANDOM.uniform(0.1, 0.6, w.shape) * (1 if w.ndim == 1 else RANDOM.choice([-1, 1], w.shape))
            for w in model.weights
        ]
    )
    expected.set_weights(model.get_weights())
    before = model(x)
    swapped = actlib.swap(model, "elu")
    for ours, theirs in zip([*swapped(x), *model(x)], [*expected(x), *before], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert not {id(weight) for weight in swapped.trainable_weights} & {id(weight) for weight in model.weights}
    said = capfd.readouterr().err
    assert all(
        part in said
        for part in ("Changed to elu (7)", "Kept, gate (2)", "Kept, output (2)", "Kept, recurrent layer (1)")
    )


def test_a_learnt_activation_trains_saves_and_swaps_again(tmp_path):
    stack = [layers.Dense(4, "relu"), layers.Dense(4, trainable=False), layers.PReLU(), layers.Dense(1)]
    swapped, x = actlib.swap(keras.Sequential([keras.Input((3,)), *stack]), "poly2"), RANDOM.normal(size=(8, 3))
    swapped.compile("sgd", "mse")
    swapped.fit(x, x[:, 0], verbose=0)
    assert all(site.function.theta.numpy().tolist() != [0, 1, 0] for site in sites(swapped))
    assert not swapped.layers[1].trainable
    swapped.save(tmp_path / "swapped.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "swapped.keras")(x), swapped(x))
    assert labels(actlib.swap(swapped, "isrlu", alpha=2)) == ["ISRLU"] * 2


def test_a_model_that_is_not_built_yet_can_be_swapped():
    assert labels(actlib.swap(keras.Sequential([layers.Dense(4, "relu"), layers.Dense(1, "sigmoid")]), "gelu")) == [
        "GELU",
        "sigmoid",
    ]


@pytest.mark.parametrize(("name", "same", "gates"), [("EfficientNetB0", "swish", 16), ("MobileNetV3Small", None, 9)])
def test_keras_applications_keep_their_squeeze_and_excite_gates(name, same, gates, capfd):
    model = getattr(keras.applications, name)(weights=None, input_shape=(32, 32, 3), classes=3)
    swapped, x = actlib.swap(model, same or "gelu"), RANDOM.uniform(0, 255, (2, 32, 32, 3))
    assert f"Kept, gate ({gates})" in capfd.readouterr().err
    assert sum(not isinstance(site.function, actlib.Activation) for site in sites(swapped)) == gates
    assert swapped.count_params() == model.count_params()
    if same:
        np.testing.assert_allclose(swapped(x), model(x), atol=1e-5)


def test_a_subclassed_model_is_refused_with_the_way_on():
    class Own(keras.Model):
        pass

    with pytest.raises(ValueError, match=r"actlib\.get"):
        actlib.swap(Own(), "gelu")
