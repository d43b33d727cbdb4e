"""Special functions, in forms that compile to fast code and export to TFLite."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from actlib import devices
from actlib.internals import modes

# 1 / (2 pi) in pieces of 29 bits. A float32 has 24, so its product with a piece is exact in float64.
_TURN_PIECES = [
    float.fromhex("1.45f306ep-3"),
    float.fromhex("-1.b1bbeadp-34"),
    float.fromhex("-1.80f62a1p-64"),
    float.fromhex("1.1f534dep-94"),
    float.fromhex("-1.f924eb5p-125"),
    float.fromhex("-1.9b0ef1cp-156"),
]
_SINE_SERIES = [(-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(7)]


def horner(x: tf.Tensor, coefficients: Sequence[Any]) -> tf.Tensor:
    """The sum of coefficients[k] * x**k."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def expm1_below_0(x: tf.Tensor) -> tf.Tensor:
    """exp(x) - 1 for x <= 0. XLA's own works out both a tanh and an exp."""
    tanh = tf.tanh(x / 2)
    return 2 * tanh / (1 - tanh)


def log1p_to_1(x: tf.Tensor) -> tf.Tensor:
    """log(1 + x) for x from 0 to 1, as the series of 2 * atanh(x / (2 + x)). XLA's own takes twice as long."""
    if x.dtype == tf.float64:
        return tf.math.log1p(x)
    ratio = x / (2 + x)
    return ratio * horner(ratio * ratio, [2 / odd for odd in range(1, 15, 2)])


def sin(x: tf.Tensor) -> tf.Tensor:
    return _wave(x, 0) if _lacks_vector_sine(x) else tf.sin(x)


def cos(x: tf.Tensor) -> tf.Tensor:
    return _wave(x, 0.25) if _lacks_vector_sine(x) else tf.cos(x)


def _lacks_vector_sine(x: tf.Tensor) -> bool:
    """On a CPU, XLA takes sines one at a time, at a sixth of the speed."""
    return x.dtype == tf.float32 and modes.is_inside_xla() and not devices.has_gpu()


def _wave(x: tf.Tensor, phase: float) -> tf.Tensor:
    """sin(x + 2 pi phase), however large x is: whole turns are dropped from each exact product before the sum."""
    wide = tf.cast(x, tf.float64)
    turns = _fraction(sum(_fraction(wide * piece) for piece in _TURN_PIECES) + phase)
    folded = 2 * tf.clip_by_value(turns, -0.25, 0.25) - turns  # The same sine, within a quarter turn of 0.
    return tf.cast(folded * horner(folded * folded, _SINE_SERIES), x.dtype)


def _fraction(x: tf.Tensor) -> tf.Tensor:
    return x - tf.round(x)


def normal_cdf(x: tf.Tensor) -> tf.Tensor:
    """erfc(-x / sqrt(2)) / 2. Not by 1 + erf, which cancels in the negative tail."""
    if x.dtype == tf.float64:
        return 0.5 * tf.math.erfc(x * -math.sqrt(0.5))
    # TFLite has no erfc. With t = 2 / (2 + z), erfc(z) = t * exp(p(t) - z * z) for a nearly polynomial p.
    z = tf.where(x < 0, -x, x) * math.sqrt(0.5)
    t = 2 / (2 + z)
    tail = 0.5 * t * tf.exp(horner(2 * t - 1, _P) - z * z)
    return tf.where(x < 0, tail, 1 - tail)


def _fit_p() -> list[float]:
    t = 0.57 + 0.43 * np.cos(np.linspace(0, np.pi, 64))  # z from 0 to 12, past which float32 has only 0.
    z = 2 / t - 2
    return np.polynomial.polynomial.polyfit(2 * t - 1, np.log(np.vectorize(math.erfc)(z) / t) + z * z, 9).tolist()


_P = _fit_p()
