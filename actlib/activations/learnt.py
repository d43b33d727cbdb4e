"""Activations whose shape is learnt.

The polynomials are those of "On the Role of Activation Functions in EEG-To-Text Decoder".
"""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, repeat
from typing import Any

import tensorflow as tf

from .base import Activation, finite
from .registry import builtin
from .special import cos, expm1_below_0, horner, sin


def _slopes(coefficients: Sequence[Any]) -> list[Any]:
    """The coefficients of a polynomial's derivative."""
    return [power * coefficient for power, coefficient in enumerate(coefficients)][1:]


def _moments(x: tf.Tensor, upstream: tf.Tensor, count: int) -> tf.Tensor:
    """The sums of upstream * x**k: the gradient with respect to a polynomial's coefficients."""
    terms = [upstream]
    while len(terms) < count:
        terms.append(terms[-1] * x)
    return tf.stack([tf.reduce_sum(term) for term in terms])


@builtin("prelu")
class PReLU(Activation):
    """x for x > 0, else theta * x, with theta learnt from `slope`: one for all, or one for each channel."""

    def __init__(self, slope: float = 0.25, per_channel: bool = False, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.slope = finite("slope", slope)
        self.per_channel, self.axis = per_channel, axis
        self.learn(self.slope, per_channel, axis)

    def value(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return x * PReLU.derivative(self, x, theta)  # A subclass's derivative may be derived from this value.

    def derivative(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return tf.where(x > 0, tf.ones_like(x), theta)

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(upstream * tf.minimum(x, 0), axis=0)

    def stock(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        # TFLite makes one PRELU of this, if the slopes have every axis but the batch's.
        if x.shape.rank and x.shape.rank > 1:
            theta = tf.reshape(theta, [1] * (x.shape.rank - 2) + [-1])
        return tf.nn.relu(x) + -theta * tf.nn.relu(-x)


@builtin("poly2")
class Poly2(Activation):
    """The sum of theta[k] * x**k up to degree 2. It starts as the identity."""

    start: tuple[float, ...] = (0, 1, 0)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.learn(self.start)

    def value(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return horner(x, tf.unstack(theta))

    def derivative(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return horner(x, _slopes(tf.unstack(theta)))

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        return _moments(x, upstream, theta.shape[0])


@builtin("poly3")
class Poly3(Poly2):
    """The sum of theta[k] * x**k up to degree 3. It starts as the identity."""

    start = (0, 1, 0, 0)


@builtin("neg_pos_poly")
class NegPosPoly(Activation):
    """One learnt cubic, theta[0], for x < 0 and another, theta[1], for x >= 0. It starts as ReLU."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.learn([[0, 0, 0, 0], [0, 1, 0, 0]])

    def value(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return horner(x, self._coefficients(x, theta))

    def derivative(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        return horner(x, _slopes(self._coefficients(x, theta)))

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        return tf.stack([_moments(x, upstream * tf.cast(side, x.dtype), theta.shape[1]) for side in (x < 0, x >= 0)])

    def _coefficients(self, x: tf.Tensor, theta: tf.Tensor) -> list[tf.Tensor]:
        # Choosing coefficients, not results, leaves no unused branch to overflow.
        is_negative = tf.stop_gradient(x) < 0  # Nested forward mode fails on a comparison that it can see.
        return [tf.where(is_negative, pair[0], pair[1]) for pair in tf.unstack(theta, axis=1)]


@builtin("snake")
class Snake(Activation):
    """x + sin(theta * x)**2 / theta, with the frequency theta learnt from `a`: one for all, or one for each channel.

    From "Neural Networks Fail to Learn Periodic Functions and How to Fix It".
    """

    branches = False
    compiles = (False, False)  # As for Sine.

    def __init__(self, a: float = 1.0, per_channel: bool = False, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.a = finite("a", a)
        self.per_channel, self.axis = per_channel, axis
        self.learn(self.a, per_channel, axis)

    def value(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        theta = self._not_0(theta)
        return x + tf.square(sin(theta * x)) * (1 / theta)

    def derivative(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        # Not sin(2 * theta * x), which would be a third wave to work out beside those for theta's gradient.
        theta = self._not_0(theta)
        return 1 + 2 * sin(theta * x) * cos(theta * x)

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        theta = self._not_0(theta)
        ratio = sin(theta * x) * (1 / theta)
        return tf.reduce_sum(upstream * ratio * (2 * x * cos(theta * x) - ratio), axis=0)

    def _not_0(self, theta: tf.Tensor) -> tf.Tensor:
        # At 0 the formula is 0 / 0, and its limit is x.
        return theta + 1e-15 * tf.cast(tf.abs(theta) < 1e-18, theta.dtype)


@builtin("xielu")
class XIELU(Activation):
    """alpha_p * x**2 + beta * x for x > 0, else alpha_n * (exp(x) - 1 - x) + beta * x.

    From "Deriving Activation Functions Using Integration". It learns alpha_p = softplus(theta[0]) and
    alpha_n = beta + softplus(theta[1]), so that the first stays above 0 and the second above beta.
    """

    def __init__(self, alpha_p: float = 0.8, alpha_n: float = 0.8, beta: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta = finite("beta", beta)
        self.alpha_p, self.alpha_n = finite("alpha_p", alpha_p, above=0), finite("alpha_n", alpha_n, above=self.beta)
        self.learn([y + math.log(-math.expm1(-y)) for y in (self.alpha_p, self.alpha_n - self.beta)])

    def value(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        (alpha_p, alpha_n), (above, below) = self._alphas(theta), self._parts(x)
        return alpha_p * above * above + alpha_n * (expm1_below_0(below) - below) + self.beta * x

    def derivative(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        (alpha_p, alpha_n), (above, below) = self._alphas(theta), self._parts(x)
        return 2 * alpha_p * above + alpha_n * expm1_below_0(below) + self.beta

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        above, below = self._parts(x)
        of_alphas = [tf.reduce_sum(upstream * term) for term in (above * above, expm1_below_0(below) - below)]
        return tf.stack(of_alphas) * tf.sigmoid(theta)

    def stock(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        # elu(x) - x is 0 above 0. In int8 this loses far less than the division in `value`.
        alpha_p, alpha_n = self._alphas(theta)
        return alpha_p * tf.square(tf.nn.relu(x)) + alpha_n * (tf.nn.elu(x) - x) + self.beta * x

    def _alphas(self, theta: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        alpha_p, margin = tf.unstack(tf.math.softplus(theta))
        return alpha_p, self.beta + margin

    def _parts(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.nn.relu(x), tf.minimum(x, 0)


@builtin("rational")
class Rational(Activation):
    """A(x) / (1 + |B(x)|), where theta[:6] are A's coefficients from x**0 on, and theta[6:] are B's from x**1 on.

    The safe unit of "Padé Activation Units: End-to-end Learning of Flexible Activation Functions in Deep Networks".
    It starts as the least-squares fit to leaky_relu between -3 and 3.
    """

    start = (0.033563, 0.505, 1.653176, 2.009367, 0.931452, 0.152326, 0, 3.978945, 0, 0.301635)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.learn(self.start)

    def value(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        at = _ScaledPoint(x)
        a, b = self._coefficients(theta)
        return at.scale * (at.polynomial(a) / (at.power(0, 4) + tf.abs(at.polynomial(b))))

    def derivative(self, x: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        at = _ScaledPoint(x)
        slope_of_a, slope_of_b = (at.polynomial(_slopes(each)) for each in self._coefficients(theta))
        signed_value, denominator = self._shared_terms(at, theta)
        return (slope_of_a - signed_value * slope_of_b) / denominator

    def theta_gradient(self, x: tf.Tensor, theta: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        at = _ScaledPoint(x)
        signed_value, denominator = self._shared_terms(at, theta)
        weight = upstream * at.scale / denominator
        terms = [at.power(k, 5) for k in range(6)] + [-signed_value * at.power(k, 4) for k in range(1, 5)]
        return tf.stack([tf.reduce_sum(weight * term) for term in terms])

    def _coefficients(self, theta: tf.Tensor) -> tuple[list[Any], list[Any]]:
        coefficients = tf.unstack(theta)
        return coefficients[:6], [0.0, *coefficients[6:]]

    def _shared_terms(self, at: _ScaledPoint, theta: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The value times the sign of B, over the scale; and the denominator, over the scale's fourth power."""
        a, b = map(at.polynomial, self._coefficients(theta))
        denominator = at.power(0, 4) + tf.abs(b)
        return tf.sign(b) * a / denominator, denominator


class _ScaledPoint:
    """Polynomials at x, each divided by max(|x|, 1) to its degree. x**5 overflows long before a ratio of them does."""

    def __init__(self, x: tf.Tensor) -> None:
        self.scale = tf.maximum(tf.abs(x), 1)
        self.one = 1 / self.scale
        self.x = x / self.scale

    def power(self, k: int, degree: int) -> tf.Tensor:
        return reduce(operator.mul, [self.x] * k + [self.one] * (degree - k))

    def polynomial(self, coefficients: Sequence[Any]) -> tf.Tensor:
        total, ones = coefficients[-1], accumulate(repeat(self.one), operator.mul)
        for coefficient, one in zip(reversed(coefficients[:-1]), ones, strict=False):
            total = total * self.x + coefficient * one
        return total
