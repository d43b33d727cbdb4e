"""Logits are told from probabilities even where the hidden layers overflow or die away."""

import keras
import numpy as np
import pytest

import actlib
from actlib.own.ranges import ranges


@pytest.mark.parametrize("use_bias", [True, False])
@pytest.mark.parametrize("input_size", [0.01, 100])
@pytest.mark.parametrize("last", [None, "softmax", "sigmoid"])
def test_a_deep_stack_of_squares_gives_probabilities_only_if_its_last_layer_does(last, input_size, use_bias):
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(16, actlib.get("squared_relu"), use_bias) for _ in range(24)]
    model = keras.Sequential([keras.Input((8,)), *hidden, keras.layers.Dense(3, last, use_bias)])
    x = input_size * np.random.default_rng(0).standard_normal((8, 8), np.float32)
    [span] = ranges(model, x)
    assert span.is_probability == (last is not None)
