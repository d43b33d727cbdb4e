"""Each activation as a Keras user has it without actlib: the stock function, or else the plain formula."""

import math
from collections.abc import Callable
from functools import partial

import keras
import tensorflow as tf


def stock(name: str) -> tuple[Callable[[tf.Tensor], tf.Tensor], list[tf.Variable]]:
    """The function, and its learnt parameters."""
    start = {
        "prelu": 0.25,
        "poly2": [0.0, 1, 0],
        "poly3": [0.0, 1, 0, 0],
        "neg_pos_poly": [[0.0, 0, 0, 0], [0, 1, 0, 0]],
        "snake": 1.0,
        "xielu": [math.log(math.expm1(0.8)), math.log(math.expm1(0.3))],
        "rational": [0.033563, 0.505, 1.653176, 2.009367, 0.931452, 0.152326, 0, 3.978945, 0, 0.301635],
    }
    theta = tf.Variable(start.get(name, 0.0))
    formulas = {
        "gelu": partial(keras.activations.gelu, approximate=True),
        "leaky_relu": partial(keras.activations.leaky_relu, negative_slope=0.01),
        "isrlu": isrlu,
        "sine": tf.sin,
        "squared_relu": lambda x: tf.square(tf.nn.relu(x)),
        "chebyshev2": lambda x: 2 * x * x - 1,
        "chebyshev3": lambda x: 4 * x * x * x - 3 * x,
        "prelu": lambda x: tf.nn.relu(x) - theta * tf.nn.relu(-x),
        "poly2": lambda x: _polynomial(x, theta),
        "poly3": lambda x: _polynomial(x, theta),
        "neg_pos_poly": lambda x: tf.where(x < 0, _polynomial(x, theta[0]), _polynomial(x, theta[1])),
        "identity": keras.activations.linear,
        "snake": lambda x: x + tf.square(tf.sin(theta * x)) / theta,
        "xielu": lambda x: _xielu(x, *tf.unstack(tf.math.softplus(theta))),
        "rational": lambda x: _polynomial(x, theta[:6]) / (1 + tf.abs(x * _polynomial(x, theta[6:]))),
    }
    return formulas.get(name) or keras.activations.get(name), [theta] * (name in start)


def isrlu(x: tf.Tensor) -> tf.Tensor:
    return tf.where(x >= 0, x, x * tf.math.rsqrt(1 + x * x))


def _xielu(x: tf.Tensor, alpha_p: tf.Tensor, margin: tf.Tensor) -> tf.Tensor:
    return tf.where(x > 0, alpha_p * x * x, (0.5 + margin) * (tf.nn.elu(x) - x)) + 0.5 * x


def _polynomial(x: tf.Tensor, coefficients: tf.Tensor) -> tf.Tensor:
    return tf.math.polyval(tf.unstack(coefficients)[::-1], x)
