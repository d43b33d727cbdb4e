"""A user's own activations: functions, with options and parameters, and subclasses."""

import cloudpickle
import keras
import numpy as np
import pytest
import tensorflow as tf

import actlib
from actlib.activations.registering import register_file
from actlib.activations.registry import adopt, users_activations
from tests.activations.test_cases import value_and_slope

X = np.random.default_rng(0).normal(size=(37, 3)).astype("float32")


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


def wave(x, a, b, power=2):
    return x + b * tf.sin(a * x) ** power


class Wave(actlib.Activation):
    def __init__(self, power=2, per_channel=False, **kwargs):
        super().__init__(**kwargs)
        self.power, self.per_channel = power, per_channel
        self.learn([1.5, 0.5], per_channel)

    def value(self, x, theta):
        return wave(x, theta[0], theta[1], self.power)


START = {"a": 1.5, "b": 0.5}
FORMS = {
    "function": lambda: actlib.register("wave", wave, parameters=START),
    "stated": lambda: actlib.register(
        "wave",
        wave,
        lambda x, a, b, power: 1 + a * b * power * tf.sin(a * x) ** (power - 1) * tf.cos(a * x),
        parameters=START,
        parameter_derivatives={"b": lambda x, a, power: tf.sin(a * x) ** power},
    ),
    "class": lambda: actlib.register("wave", Wave),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("per_channel", [False, True])
def test_parameters_learn_as_plain_variables_do_and_are_saved(form, per_channel, tmp_path):
    FORMS[form]()
    adopt(cloudpickle.loads(cloudpickle.dumps(users_activations())))
    layer = actlib.get(f"wave(power=3, per_channel={per_channel})")
    model = keras.Sequential([keras.Input((3,)), layer])
    model.compile(keras.optimizers.SGD(0.5), "mse")
    model.fit(X, X, batch_size=64, verbose=0)

    plain = tf.Variable(np.outer([1.5, 0.5], np.ones(3)) if per_channel else [1.5, 0.5], dtype="float32")
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((wave(X, plain[0], plain[1], 3) - X) ** 2)
    plain.assign_sub(0.5 * tape.gradient(loss, plain))
    np.testing.assert_allclose(layer.theta, plain, 1e-5)

    model.save(tmp_path / "wave.keras")
    for copy in (keras.saving.load_model(tmp_path / "wave.keras"), actlib.to_keras(model)):
        np.testing.assert_allclose(copy(X), wave(X, plain[0], plain[1], 3), 1e-5, 1e-6)


def test_options_and_parameters_can_be_lists(compiled):
    def cubic(x, c, bounds=(-1, 1)):
        return c[0] + c[1] * tf.clip_by_value(x, *bounds) ** 3

    actlib.register("cubic", cubic, parameters={"c": [0, 1]})
    layer = actlib.get("cubic(bounds=[0, 2], c=[1, 2])")
    assert layer(tf.constant([-5.0, 5.0])).numpy().tolist() == [1, 17]
    assert layer.parameters["c"].tolist() == [1, 2]


def test_a_derivative_that_holds_for_the_default_alone_is_refused_for_other_options():
    actlib.register("scaled", lambda x, k=1.0: tf.sin(k * x), tf.cos)
    with pytest.raises(actlib.UserError, match="derivative of scaled is wrong"):
        actlib.get("scaled(k=2)")


def test_a_subclass_with_a_new_value_inherits_nothing_about_the_old_one():
    class Cube(actlib.ReLU):
        def value(self, x):
            return x**3

    assert value_and_slope(Cube(), [-2.0]) == ([-8], [12])
    assert tf.function(Cube())(tf.constant(-2.0)) == -8


class Stray(actlib.Activation):
    def build(self, input_shape):
        self.a = self.add_weight(())

    def value(self, x):
        return self.a * x


class Forgetful(actlib.Activation):
    def __init__(self, k=2, **kwargs):
        super().__init__(**kwargs)
        self.k = k * 2

    def value(self, x):
        return self.k * x


def holding_a_variable():
    a = tf.Variable(2.0)
    return lambda x: a * x


@pytest.mark.parametrize(
    ("make", "arguments", "message"),
    [
        (holding_a_variable, {}, "holds a variable.*parameters="),
        (lambda: lambda x: tf.Variable(2.0) * x, {}, "holds a variable.*parameters="),
        (keras.layers.PReLU, {}, "holds a variable|tf or keras.ops"),
        (lambda: Stray, {}, r"holds a variable.*self\.learn"),
        (lambda: Forgetful, {}, "change when saved"),
        (lambda: keras.layers.ReLU, {}, "subclass of actlib.Activation"),
        (lambda: wave, {}, "argument a is: learn it"),
        (lambda: tf.sin, {"parameters": {"a": 1}}, "no argument 'a'"),
        (lambda: tf.sin, {"per_channel": True}, "something to learn"),
        (lambda: wave, {"parameters": {"a": 1, "b": "one"}}, "finite number"),
        (lambda: wave, {"parameters": START, "parameter_derivatives": {"b": tf.sin}}, "theta gradient.*index = 1"),
    ],
)
def test_a_mistaken_registration_is_told_its_fix(make, arguments, message):
    with pytest.raises(actlib.UserError, match=message):
        actlib.register("mine", make(), **arguments)
    assert "mine" not in actlib.names()


def test_a_file_can_hold_every_form(tmp_path):
    (tmp_path / "own.py").write_text("""
import actlib
def line(x, a, shift=0): return a * x + shift
line_parameters, line_per_channel = {"a": 2.0}, True
class Triple(actlib.Activation):
    def value(self, x): return 3 * x
""")
    for row in ("line(shift=1)", "gated(Triple)"):
        register_file(tmp_path / "own.py", row)
    adopt(users_activations())
    line = actlib.get("line(shift=1)")
    np.testing.assert_allclose([line(X), actlib.get("Triple")(X)], [2 * X + 1, 3 * X], 1e-6)
    assert line.channels == 3


@pytest.mark.parametrize("parent", [actlib.PReLU, actlib.LeakyReLU])
def test_a_subclass_can_build_on_a_leaky_value(parent):
    class Doubled(parent):
        def value(self, x, *theta):
            return 2 * super().value(x, *theta)

    np.testing.assert_allclose(value_and_slope(Doubled(0.25), [-2.0, 3.0]), [[-1, 6], [0.5, 2]])


def test_theta_without_learn_is_explained():
    class Unlearnt(actlib.Activation):
        def value(self, x, theta):
            return theta * x

    for use in (lambda: Unlearnt()(X), lambda: actlib.register("unlearnt", Unlearnt)):
        with pytest.raises(actlib.UserError, match=r"must define value\(self, x\)"):
            use()


@pytest.mark.parametrize("function", [lambda x: tf.exp(x * x), lambda x: tf.exp(x * x / 4), lambda x: 1 / x])
def test_no_starting_weights_suit_an_infinite_mean_square(function):
    actlib.register("wild", function)
    with pytest.raises(actlib.UserError, match="mean square on normal inputs is inf"):
        actlib.initializer("wild")
