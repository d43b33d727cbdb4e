"""Names, makers, and the way of a user's activations to a worker."""

import threading

import cloudpickle
import pytest
import tensorflow as tf

import actlib
from actlib.activations import maker
from actlib.activations.registry import adopt, is_builtin, users_activations


def test_a_maker_counts_and_names_its_layers_and_reads_options_from_text():
    activation = maker("isrlu(alpha=3)")
    assert activation.made == 0
    assert [activation().name, activation().name, activation.made] == ["activation1", "activation2", 2]
    assert activation()(tf.constant(-1.0)).numpy() == pytest.approx(-0.5)
    with pytest.raises(actlib.UserError, match="call it first"):
        activation(tf.ones(1))
    with pytest.raises(actlib.UserError, match="above 0"):
        maker("isrlu(alpha=0)")


def test_a_name_that_the_user_takes_over_is_not_built_in():
    assert is_builtin("gelu")
    actlib.register("gelu", tf.sin)
    assert not is_builtin("gelu")
    assert list(users_activations()) == ["gelu"]


def test_a_worker_adopts_activations_before_tensorflow_starts(tmp_path, python):
    three = tf.constant(3.0)
    actlib.register("triple", lambda x: tf.cast(three, x.dtype) * x)
    (tmp_path / "sent").write_bytes(cloudpickle.dumps(users_activations()))
    code = """
import pickle, tensorflow as tf
from actlib.activations.registry import adopt, get
adopt(pickle.load(open("sent", "rb")))
tf.config.threading.set_intra_op_parallelism_threads(1)  # Raises once TensorFlow has started.
print(float(get("triple")(tf.constant(2.0))))
"""
    assert python("-c", code, cwd=tmp_path).out == "6.0\n"


def test_a_bad_registration_harms_no_other_activation():
    with pytest.raises(actlib.UserError, match="variable"):
        actlib.register("relu", actlib.get("prelu"))
    assert is_builtin("relu")
    lock = threading.Lock()
    actlib.register("locked", lambda x: x + lock.locked())
    actlib.register("cosine", tf.cos)
    adopt(users_activations())
    assert actlib.get("cosine")(tf.zeros(1)) == 1
    with pytest.raises(actlib.UserError, match="cannot be sent"):
        actlib.get("locked")
