import keras
import numpy as np
import pytest
import tensorflow as tf

from actlib.training.adam import OnePassAdam
from actlib.training.update import compiled_update


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_one_pass_adam_follows_keras_on_variables_of_any_shape(dtype):
    random = np.random.default_rng(0)
    # The two scalars start from one tensor, whose memory TensorFlow lets them share.
    shared = tf.constant(0.25)
    starts = [shared, shared, *(random.normal(size=shape).astype("float32") for shape in [(7,), (33, 5), (2, 3, 4)])]
    ours, theirs = ([keras.Variable(start) for start in starts] for _ in range(2))
    one_pass, stock = OnePassAdam(0.01), keras.optimizers.Adam(0.01)
    update = one_pass.in_place_update(ours, l2=0.1)
    step = tf.function(lambda gradients: update([tf.cast(g, tf.float32) for g in gradients]), autograph=False)

    for _ in range(20):
        gradients = [tf.cast(random.normal(size=variable.shape), dtype) for variable in ours]
        step(gradients)
        stock.apply([tf.cast(g, tf.float32) + 0.1 * v for g, v in zip(gradients, theirs, strict=True)], theirs)

    for found, expected in zip([*ours, *one_pass.variables], [*theirs, *stock.variables], strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=1e-5, atol=2e-6)
    assert float(shared) == 0.25


@pytest.mark.parametrize("constraint", [None, "non_neg"])
def test_sparse_and_missing_gradients_and_constraints_are_treated_as_by_keras(constraint):
    def trained(optimizer):
        table = keras.Variable(np.ones((4, 2), "float32"))
        table.constraint = keras.constraints.get(constraint)
        variables = [table, keras.Variable(np.ones(3, "float32"))]
        update = compiled_update(optimizer, variables)

        @tf.function(autograph=False)
        def step():
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.gather(table, [2, 0, 2]))
            update(tape.gradient(loss, variables))

        step()
        return np.concatenate([np.ravel(variable.numpy()) for variable in variables])

    np.testing.assert_allclose(trained(OnePassAdam(3.0)), trained(keras.optimizers.Adam(3.0)), atol=1e-4)
