import pickle
import re
import runpy
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers, ops

import actlib
from actlib.activations import maker
from actlib.training.sites import sites

RANDOM = np.random.default_rng(0)


def labels(model):
    return [site.label for site in sites(model) if site.declared]


def stack(*chain, shape=(4,)):
    return keras.Sequential([keras.Input(shape), *chain])


def batch(model):
    return RANDOM.normal(size=[size or 3 for size in model.inputs[0].shape]).astype("float32")


def assert_same(ours, theirs):
    for one, other in zip(keras.tree.flatten(ours), keras.tree.flatten(theirs), strict=True):
        np.testing.assert_allclose(one, other, atol=2e-5)


def randomise(weights):
    for weight in weights:
        weight.assign(RANDOM.uniform(-1, 1, weight.shape))


def reloaded(model, folder):
    model.save(folder / "model.keras")
    classes = (Transformer, Late, Functions, Classifier, Nested, Configured, Tied, Snake)
    return keras.saving.load_model(folder / "model.keras", {kind.__name__: kind for kind in classes})


@pytest.fixture
def report(capfd):
    """Swaps, and gives the printed report as the names under each heading."""

    def run(model, activation="elu", **options):
        capfd.readouterr()
        actlib.swap(model, activation, **options)
        lines = re.findall(r"^(Changed|Kept, .*?)(?: to \S+)? \(\d+\): (.+)$", capfd.readouterr().err, re.MULTILINE)
        return {what.removeprefix("Kept, "): re.sub(r" \(.*?\)", "", names).split(", ") for what, names in lines}

    return run


class Transformer(layers.Layer):
    def __init__(self, hidden, **kwargs):
        super().__init__(**kwargs)
        self.attention = layers.MultiHeadAttention(2, 2)
        self.feed_forward = keras.Sequential([layers.Dense(6, hidden), layers.Dense(4)])
        self.norms = (layers.LayerNormalization(), layers.LayerNormalization())

    def call(self, x):
        x = self.norms[0](x + self.attention(x, x))
        return self.norms[1](x + self.feed_forward(x))


class Late(layers.Layer):
    """Makes its layers in `build`."""

    def __init__(self, hidden, **kwargs):
        super().__init__(**kwargs)
        self.hidden = hidden

    def build(self, shape):
        self.steps = [layers.Dense(5, self.hidden), layers.Dense(4), layers.Activation(self.hidden)]

    def call(self, x):
        for step in self.steps:
            x = step(x)
        return x


class Functions(layers.Layer):
    def __init__(self, hidden, **kwargs):
        super().__init__(**kwargs)
        self.first, self.second = layers.Dense(4), layers.Dense(4)
        self.bend = getattr(tf.nn, hidden)
        self.table = {"last": lambda x: getattr(ops, hidden)(x), "project": lambda x: self.second(x)}

    def call(self, x):
        return self.table["last"](self.table["project"](self.bend(self.first(x))))


class Configured(layers.Layer):
    def __init__(self, activation, **kwargs):
        super().__init__(**kwargs)
        self.dense, self.activation = layers.Dense(4), keras.activations.get(activation)

    def call(self, x):
        return self.activation(self.dense(x))

    def get_config(self):
        return {**super().get_config(), "activation": self.activation.__name__}


class Nested(layers.Layer):
    def __init__(self, hidden, **kwargs):
        super().__init__(**kwargs)
        given = keras.Input((None, 4))
        self.graph = keras.Model(given, getattr(ops, hidden)(layers.Dense(4)(given)))
        self.inner = Late(hidden)

    def call(self, x):
        return self.inner(self.graph(x))


class Compiled(Configured):
    def build(self, shape):
        self.dense.build(shape)

    @tf.function
    def call(self, x):
        return self.activation(self.dense(x))


class Classifier(keras.Model):
    def __init__(self, hidden, **kwargs):
        super().__init__(**kwargs)
        self.hidden = hidden
        self.head = layers.Dense(1, "sigmoid", name="head")  # Declared before the layers that come before it.
        self.body, self.block = layers.Dense(4, hidden, name="body"), Functions(hidden, name="block")

    def call(self, x):
        return self.head(self.block(self.body(x)))

    def get_config(self):
        return {**super().get_config(), "hidden": self.hidden}


class Tied(layers.Layer):
    def __init__(self, encoder, **kwargs):
        super().__init__(**kwargs)
        self.encoder = encoder

    def call(self, x):
        return x @ ops.transpose(self.encoder.kernel)


class Snake(layers.Layer):
    def build(self, shape):
        self.rate = self.add_weight(shape=shape[-1:], initializer="ones")

    def call(self, x):
        return x + ops.sin(self.rate * x) ** 2 / self.rate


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
    stock = [site for site in sites(swapped) if site.declared and not isinstance(site.function, actlib.Activation)]
    assert len(stock) == gates + 1  # And the output's softmax.
    assert swapped.count_params() == model.count_params()
    if same:
        np.testing.assert_allclose(swapped(x), model(x), atol=1e-5)


HOLDERS = {
    "Transformer": Transformer,
    "layers made in build": Late,
    "functions": Functions,
    "own config": Configured,
    "nested blocks": Nested,
    "wrapper": lambda hidden: layers.TimeDistributed(layers.Dense(4, hidden)),
    "spectral norm": lambda hidden: layers.SpectralNormalization(layers.Dense(4, hidden)),
    "pipeline": lambda hidden: layers.Pipeline([layers.Dense(4), layers.Activation(hidden)]),
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_activations_change_whatever_holds_them_and_are_there_after_loading(holder, tmp_path):
    model, expected = (stack(holder(hidden), layers.Dense(2), shape=(3, 4)) for hidden in ("relu", "elu"))
    x = batch(model)
    before, config = model(x), model.to_json()
    expected(x)
    expected.set_weights(model.get_weights())
    assert np.abs(before - expected(x)).max() > 1e-3
    assert_same(actlib.swap(model, "elu")(x), expected(x))

    learnt = actlib.swap(model, "prelu(per_channel=True)")
    assert learnt.count_params() > model.count_params()
    randomise(learnt.trainable_weights)
    loaded = reloaded(learnt, tmp_path)
    assert_same(loaded(x), learnt(x))
    assert_same(reloaded(loaded, tmp_path)(x), learnt(x))
    assert_same(model(x), before)
    assert model.to_json() == config


def test_a_subclassed_model_keeps_its_class_and_trains_apart_from_the_original(tmp_path):
    model, expected, x = Classifier("relu"), Classifier("elu"), RANDOM.normal(size=(8, 4))
    model.compile("adam", "mse")
    model.fit(x, x[:, 0], verbose=0)
    before = model.predict(x, verbose=0)
    expected(x)
    expected.set_weights(model.get_weights())
    swapped = actlib.swap(model, "elu")
    assert isinstance(swapped, Classifier)
    assert not swapped.compiled
    assert_same(swapped.predict(x, verbose=0), expected(x))
    swapped.compile("adam", "mse")
    swapped.fit(x, x[:, 0], verbose=0)
    assert_same(model(x), before)
    assert model.optimizer.iterations == 1
    assert_same(reloaded(swapped, tmp_path)(x), swapped(x))
    with keras.saving.custom_object_scope({"Classifier": Classifier}):
        assert_same(pickle.loads(pickle.dumps(swapped))(x), swapped(x))


def test_a_swapped_block_loads_in_a_new_program(tmp_path, python):
    (tmp_path / "blocks.py").write_text(
        """
import keras
@keras.saving.register_keras_serializable("mine")
class Block(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(1, "relu", kernel_initializer="ones")
    def call(self, x):
        return self.dense(x)
"""
    )
    block = runpy.run_path(str(tmp_path / "blocks.py"))["Block"]()
    actlib.swap(stack(block, layers.Dense(1, kernel_initializer="ones"), shape=(1,)), "elu").save(tmp_path / "m.keras")
    code = (
        "import actlib, blocks, keras; print(float(keras.saving.load_model('m.keras')(-keras.ops.ones((1, 1)))[0, 0]))"
    )
    assert float(python("-c", code, cwd=tmp_path).out) == pytest.approx(np.expm1(-1))


def test_a_swapped_model_swaps_again_clones_and_exports(tmp_path):
    model = stack(Late("relu"), Configured("relu"), layers.Dense(1))
    x, learnt = batch(model), actlib.swap(model, "poly2")
    back = actlib.swap(learnt, "relu")
    assert back.count_params() == model.count_params()
    assert_same(reloaded(back, tmp_path)(x), model(x))
    assert labels(keras.models.clone_model(learnt)).count("Poly2") == 3
    learnt.export(tmp_path / "exported", verbose=False)
    exported = tf.saved_model.load(tmp_path / "exported")
    assert_same(exported.serve(x), learnt(x))


def test_a_block_that_can_no_longer_be_saved_is_named():
    class Leaky(layers.Layer):
        def __init__(self, slope, **kwargs):
            super().__init__(**kwargs)
            self.leak = layers.LeakyReLU(slope)

        def call(self, x):
            return self.leak(x)

        def get_config(self):
            return {**super().get_config(), "slope": self.leak.negative_slope}

    with pytest.warns(UserWarning, match="cannot be saved whole.*mine"):
        actlib.swap(stack(layers.Dense(4), Leaky(0.1, name="mine"), layers.Dense(1)), "elu")


@pytest.mark.parametrize(
    "function",
    [
        ops.relu,
        lambda x: ops.maximum(0.0, x),
        partial(keras.activations.leaky_relu, negative_slope=0.1),
        lambda x: layers.Lambda(lambda x: x * tf.sigmoid(x))(x),
        lambda x: layers.Activation(tf.nn.tanh)(x),
        lambda x: Snake()(x),
    ],
)
def test_operations_lambdas_and_users_own_activations_change(function, tmp_path):
    given, first, last = keras.Input((4,)), layers.Dense(4), layers.Dense(2)
    model = keras.Model(given, last(function(first(given))))
    x, swapped = batch(model), actlib.swap(model, "prelu", slope=0.5)
    assert_same(swapped(x), last(tf.nn.leaky_relu(first(x), 0.5)))
    assert len(swapped.trainable_weights) == 5
    assert_same(reloaded(swapped, tmp_path)(x), swapped(x))


@pytest.mark.parametrize(
    "holder",
    [
        lambda hidden: layers.TimeDistributed(layers.Dense(4, hidden)),
        Compiled,
    ],
)
def test_activations_in_loops_and_compiled_functions_change(holder):
    model, expected = (stack(holder(hidden), holder("tanh"), shape=(None, 4)) for hidden in ("relu", "elu"))
    expected.set_weights(model.get_weights())
    x = batch(model)
    assert_same(actlib.swap(model, "elu")(x), expected(x))


def test_layers_without_a_config_are_copied_and_tied_weights_stay_tied():
    encoder = layers.Dense(3, "relu")
    model = stack(encoder, layers.Dense(3), Tied(encoder))
    x, swapped = batch(model), actlib.swap(model, "relu")
    assert_same(swapped(x), model(x))
    assert swapped.layers[2].encoder is swapped.layers[0] is not encoder


def test_a_weight_that_cannot_be_parted_from_the_original_is_refused():
    class Holder:
        dense = layers.Dense(4, name="outside")

    class Block(layers.Layer):
        def call(self, x):
            return Holder.dense(x)

    with pytest.raises(actlib.UserError, match="outside/kernel"):
        actlib.swap(stack(Holder.dense, layers.ReLU(), Block()), "elu")


def softmax(x):
    return tf.nn.relu(x)


def relu(x):
    return tf.nn.softmax(x)


@pytest.mark.parametrize(
    ("function", "verdict"),
    [
        (tf.nn.softmax, "not element-wise"),
        (relu, "not element-wise"),
        (softmax, "Changed"),
        (tf.nn.sigmoid, "gate"),
        (lambda x: 1 / (1 + tf.exp(-x)), "gate"),
        (partial(keras.activations.relu, max_value=1.0), "gate"),
        (actlib.Sigmoid, "gate"),
        (tf.nn.tanh, "Changed"),
        (tf.nn.silu, "Changed"),
        (tf.identity, None),
    ],
)
def test_a_function_is_known_by_what_it_does(function, verdict, report):
    given = keras.Input((4,))
    weights = layers.Dense(4, function() if isinstance(function, type) else function, name="weights")(given)
    model = keras.Model(given, layers.Dense(1)(given * weights))
    assert report(model) == ({verdict: ["weights"]} if verdict else {})


def test_all_that_is_kept_is_listed_with_its_reason(report):
    class Block(layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.dense, self.gate = layers.Dense(4), layers.Dense(4, "sigmoid", name="gate")
            self.spare, self.leak = layers.ReLU(name="spare"), tf.nn.leaky_relu

        def call(self, x, training=False):
            x = self.leak(self.dense(self.spare(x) if training else x), 0.3)
            x = x * ops.rsqrt(ops.maximum(ops.mean(x**2, -1, keepdims=True), 1e-6))
            return ops.gelu(x, approximate=True) * self.gate(x)

    chain = [
        layers.Lambda(ops.tanh, name="squash"),
        layers.GRU(4, return_sequences=True, name="gru"),
        Block(name="block"),
        layers.Lambda(ops.abs, name="distance"),
        layers.Lambda(ops.softmax, name="attend"),
        layers.Dense(4, "softplus", name="sigma"),
        layers.Dense(4, "sigmoid", name="hidden"),
        layers.LayerNormalization(),
        layers.Dense(1, "sigmoid", name="share"),
        layers.Normalization(mean=3, variance=4, invert=True),
    ]
    assert report(stack(*chain, shape=(3, 4)), keep=["sigma"]) == {
        "Changed": ["hidden"],
        "arithmetic": ["squash", "distance"],
        "recurrent layer": ["gru"],
        "called with other arguments": ["block/leak"],
        "written into a layer's code": ["block/tanh_formula"],
        "gate": ["block/gate"],
        "not called in inference": ["block/spare"],
        "not element-wise": ["attend/softmax"],
        "as asked": ["sigma"],
        "output": ["share"],
    }


@pytest.mark.parametrize(
    ("function", "changes"),
    [(f, True) for f in (ops.relu6, ops.hard_silu, ops.softsign, ops.selu, ops.log_sigmoid, lambda x: ops.relu(x) ** 2)]
    + [(f, False) for f in (ops.exp, ops.square, ops.sin, ops.cos, ops.round, ops.sign, ops.sqrt, ops.negative)],
)
def test_a_lambda_changes_only_if_it_is_shaped_like_an_activation(function, changes, report):
    model = stack(layers.Dense(4), layers.Lambda(function), layers.Dense(1))
    assert ("Changed" in report(model)) == changes


def test_keep_takes_blocks_and_paths_and_refuses_a_wrong_name(report):
    model = Classifier("relu")
    x = np.zeros((1, 4))
    assert report(model, keep="block", inputs=x)["Changed"] == ["body"]
    assert report(model, keep=["body"], inputs=x)["Changed"] == ["block/bend", "block/table/last"]
    assert not model.built
    with pytest.raises(actlib.UserError, match="Did you mean 'body'"):
        actlib.swap(model, "elu", keep=["bdy"], inputs=x)
    with pytest.raises(actlib.UserError, match="inputs="):
        actlib.swap(model, "elu")


def test_a_shared_activation_stays_if_one_use_is_an_output(report):
    given, shared = keras.Input((4,)), layers.ReLU(name="shared")
    model = keras.Model(given, shared(layers.Dense(2)(shared(layers.Dense(3)(given)))))
    assert report(model) == {"output": ["shared"]}


def test_a_layer_that_has_a_bias_is_not_taken_for_an_activation(report):
    class Shifted(Snake):
        def call(self, x):
            return ops.relu(x + self.rate)

    model = stack(layers.Dense(4), Shifted(name="shifted"), layers.Dense(1))
    assert report(model) == {"written into a layer's code": ["shifted/relu"]}


def test_a_chain_that_is_not_built_lists_what_it_cannot_see(report):
    chain = [layers.Dense(4), layers.Lambda(ops.relu, name="bend"), Late("relu", name="block"), layers.Dense(1)]
    model = keras.Sequential(chain)
    assert report(model) == {"Changed": ["bend"], "not built, and no inputs= given": ["block"]}
    assert len(report(model, inputs=np.zeros((2, 4)))["Changed"]) == 3
    assert actlib.swap(model, "elu", inputs=tf.zeros((2, 4))).input_shape == (None, 4)


def test_a_ready_network_in_a_chain_that_is_not_built_keeps_its_gates(report):
    given = keras.Input((4, 4, 1))
    gated = layers.Dense(2, "relu", name="hidden")(given) * layers.Dense(2, "sigmoid", name="gate")(given)
    model = keras.Sequential([layers.Resizing(4, 4), keras.Model(given, gated, name="base"), layers.Dense(1)])
    assert report(model) == {"Changed": ["base/hidden"], "gate": ["base/gate"]}
    assert actlib.swap(model, "elu")(np.ones((1, 8, 8, 1))).shape == (1, 4, 4, 1)


def test_dropout_without_a_seed_follows_the_global_one():
    model, masks = stack(layers.Dropout(0.5), shape=(64,)), []
    for seed in (0, 0, 1):
        keras.utils.set_random_seed(seed)
        masks.append(actlib.swap(model, "elu")(np.ones((1, 64)), training=True).numpy().tolist())
    assert masks[0] == masks[1] != masks[2]


def test_a_frozen_head_still_makes_an_activation_hidden(report):
    model = stack(layers.Dense(4, "relu", name="hidden"), layers.Dense(1, trainable=False))
    assert report(model) == {"Changed": ["hidden"]}


def test_regularisers_masks_and_precision_carry_over():
    bend = layers.Activation("relu", activity_regularizer=keras.regularizers.L2(1.0))
    model = stack(layers.Embedding(5, 4, mask_zero=True), bend, layers.GlobalAveragePooling1D(), layers.Dense(1))
    x, swapped = np.array([[1, 2, 0, 0]]), actlib.swap(model, "relu")
    assert_same([swapped(x), swapped.losses], [model(x), model.losses])
    assert len(swapped.losses) == 1

    half = stack(layers.Dense(4, "relu", dtype="mixed_bfloat16"), layers.Dense(1))
    assert actlib.swap(half, "gelu").layers[0](np.ones((1, 4))).dtype == "bfloat16"


def test_a_stateful_layer_goes_on_from_its_state_and_leaves_the_originals_alone():
    given = keras.Input((3, 4), batch_size=2)
    model = keras.Model(given, layers.Dense(1)(layers.Dense(2, "tanh")(layers.LSTM(2, stateful=True)(given))))
    model(x := batch(model))
    assert_same(actlib.swap(model, "tanh")(x), model(x))


def test_a_vocabulary_is_kept():
    text = layers.TextVectorization(output_sequence_length=2)
    text.adapt(["one two", "two three"])
    model = keras.Sequential(
        [keras.Input((), dtype="string"), text, layers.Embedding(5, 4), layers.ReLU(), layers.Dense(1)]
    )
    x = tf.constant(["three one"])
    assert_same(actlib.swap(model, "relu")(x), model(x))


def test_each_channel_learns_its_own_shape_when_channels_come_first(tmp_path):
    convolution = partial(layers.Conv1D, kernel_size=1, data_format="channels_first")
    chain = [convolution(3, activation="relu"), convolution(4), layers.BatchNormalization(axis=1), layers.ReLU()]
    model = stack(*chain, convolution(1), shape=(2, 7))
    x, swapped = batch(model), actlib.swap(model, "prelu(slope=0, per_channel=True)")
    assert swapped.count_params() == model.count_params() + 3 + 4
    assert_same(swapped(x), model(x))
    randomise(swapped.trainable_weights)
    assert_same(reloaded(swapped, tmp_path)(x), swapped(x))


def test_one_layer_on_two_widths_cannot_learn_by_channel():
    given, shared = keras.Input((4,)), layers.ReLU(name="shared")
    model = keras.Model(given, layers.Dense(1)(shared(layers.Dense(2)(shared(layers.Dense(3)(given))))))
    with pytest.raises(actlib.UserError, match="shared is used on 2 and on 3 channels"):
        actlib.swap(model, "prelu", per_channel=True)


@pytest.mark.parametrize("activation", ["isrlu(alpha=2)", maker("isrlu", alpha=2), lambda: actlib.ISRLU(2)])
def test_text_with_options_and_makers_are_taken(activation, capfd):
    model = stack(layers.Dense(4, "relu"), layers.Dense(4), layers.ReLU(), layers.Dense(1))
    first, second = (site.function for site in sites(actlib.swap(model, activation, verbose=False)))
    assert first is not second
    assert first.alpha == second.alpha == 2
    assert "Changed" not in capfd.readouterr().err


@pytest.mark.parametrize("activation", [tf.nn.relu, layers.ReLU(), None, "rleu"])
def test_what_makes_no_layers_is_refused(activation):
    with pytest.raises(actlib.UserError):
        actlib.swap(stack(layers.Dense(4, "relu"), layers.Dense(1)), activation)


@settings(max_examples=10)
@given(st.lists(st.sampled_from([Late, Functions, Configured, partial(layers.Dense, 4)]), min_size=1, max_size=3))
def test_swapping_there_and_back_gives_the_same_function(holders):
    model = stack(*(holder("relu") for holder in holders), layers.Dense(1, "sigmoid"))
    x = batch(model)
    assert_same(actlib.swap(actlib.swap(model, "prelu"), "relu")(x), model(x))


def test_the_loader_is_registered_even_if_one_of_our_modules_is_first_to_import_keras(python):
    code = "import actlib.activations, keras; print(keras.saving.get_registered_object('actlib>Swapped').__name__)"
    assert python("-c", code).out == "Swapped\n"


class Pieces(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense, self.tanh, self.softplus = layers.Dense(4), layers.Activation("tanh"), tf.nn.softplus

    def call(self, x):
        h = self.dense(x)
        return h * self.tanh(self.softplus(h))


def around(function):
    given = keras.Input((4,))
    return keras.Model(given, layers.Dense(1)(function(layers.Dense(4, name="first")(given))))


def length(h):
    return ops.norm(h, axis=-1, keepdims=True)


PIECE, GUARD = "part of a formula", "guards a division, root or logarithm"
FORMULAS = {
    "unit length": (lambda h: h / ops.maximum(length(h), 1e-6), GUARD),
    "two lengths": (lambda h: h / (ops.maximum(length(h), 1e-6) * ops.clip(length(h + 1), 1e-6, 9)), GUARD),
    "logarithm": (lambda h: ops.log(ops.relu(h) + 1e-3), GUARD),
    "mish": (lambda h: h * ops.tanh(ops.softplus(h)), PIECE),
    "mish in a block": (lambda h: Pieces()(h), PIECE),
    "gelu by tanh": (lambda h: 0.5 * h * (1 + ops.tanh(0.8 * (h + 0.044715 * h**3))), PIECE),
    "gated gelu by erf": (lambda h: layers.Dense(4)(h) * 0.5 * h * (1 + ops.erf(h / 2**0.5)), PIECE),
    "two sides": (lambda h: ops.relu(h) - 0.1 * ops.relu(-h), PIECE),
    "choice": (lambda h: ops.where(h > 0, h, ops.tanh(h)), PIECE),
    "squared relu": (lambda h: ops.relu(h) ** 2, PIECE),
    "cube": (lambda h: h**3, "arithmetic"),
}


@pytest.mark.parametrize(("function", "reason"), FORMULAS.values(), ids=FORMULAS)
def test_guards_and_the_pieces_of_a_formula_stay(function, reason, report):
    said = report(around(function))
    assert reason in said
    assert "Changed" not in said


@pytest.mark.parametrize("start", [[], [keras.Input((4,))]], ids=["not built", "built"])
def test_two_curves_in_a_row_stay(start, report):
    chain = [layers.Dense(4, "softplus", name="a"), layers.Activation("tanh", name="b")]
    model = keras.Sequential([*start, *chain, layers.Dense(4, "relu", name="c"), layers.Dense(1)])
    assert report(model) == {"Changed": ["c"], PIECE: ["a", "b"]}


def residual(h):
    for _ in range(2):
        h = ops.relu(h)
        h = h + layers.Dense(4)(h)
    return h


def split_gate(h):
    gate, linear = ops.split(h, 2, axis=-1)
    return ops.silu(gate) * linear


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (residual, 2),
        (lambda h: h + ops.relu(layers.BatchNormalization()(h)), 1),
        (lambda h: ops.relu(layers.BatchNormalization()(ops.relu(h))), 2),
        (split_gate, 1),
        (lambda h: h * ops.gelu(layers.Dense(4)(h)), 1),
        (lambda h: (y := ops.relu(h)) * ops.rsqrt(ops.mean(y**2, -1, keepdims=True) + 1e-6), 1),
    ],
)
def test_residuals_gated_units_and_norms_are_not_taken_for_formulas(function, count, report):
    assert len(report(around(function))["Changed"]) == count


@pytest.mark.filterwarnings("error:The swapped model")
def test_a_block_may_have_the_name_of_one_of_our_classes():
    class Mish(Pieces):
        def call(self, x):
            return self.tanh(self.dense(x))

    assert "Mish" in labels(actlib.swap(stack(Mish(), layers.Dense(1)), "mish"))
