"""Tells what a function is by calling it, since names such as `relu`, `<lambda>` and `Block` cannot be trusted."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

import keras
import numpy as np
import tensorflow as tf

NEAR = np.linspace(-6, 6, 25) + 0.03
GRID = np.array([-100, -50, *NEAR, 50, 100])
TOLERANCE = 0.02  # Of a curve's height. It leaves room for the rounding of bfloat16.


class Behaviour(Enum):
    NONE = auto()
    """A straight line, or nothing that could serve as an activation."""
    MIXING = auto()
    """Its outputs depend on other elements than their own, as softmax's do."""
    ARITHMETIC = auto()
    """Element-wise and curved, but even, falling, periodic, stepped or explosive: abs, sin, round, exp, a cube."""
    USUAL = auto()
    """Shaped like a rectifier or a sigmoid."""
    SWITCH = auto()
    """A usual one that is bounded and never negative, and so could be a gate."""


def behaviour_of(function: Callable[[tf.Tensor], tf.Tensor], like: tf.Tensor, axis: int = -1) -> Behaviour:
    """Calls `function` on a few values, with the rank, the dtype and the units of the tensor `like`."""
    shape = [size if size and index == axis % len(like.shape) else 2 for index, size in enumerate(like.shape)]
    x = spread(GRID, shape)
    moved = np.random.default_rng(0).random(x.shape) < 0.5
    try:
        with tf.init_scope(), keras.StatelessScope():
            y, other = (
                np.asarray(function(tf.cast(values, like.dtype)), "float64")
                for values in (x, np.where(moved, 1 - x, x))
            )
    except Exception:  # Users' code may raise anything. An element-wise function would have taken this shape.
        return Behaviour.MIXING
    if y.shape != x.shape or not np.allclose(y[~moved], other[~moved], TOLERANCE, 1e-4, equal_nan=True):
        return Behaviour.MIXING
    return _shape_of(y.reshape(len(GRID), -1))


def spread(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A batch with one example for each value, filled with it. The first length of `shape` is not used."""
    return np.multiply.outer(values, np.ones(shape[1:]))


def _shape_of(curves: np.ndarray) -> Behaviour:
    """`curves` has a column for each unit, and a line for each value of the grid."""
    near = curves[2:-2]
    if not np.isfinite(near).all():
        return Behaviour.NONE
    chords = np.linspace(near[0], near[-1], len(near))
    if (np.abs(near - chords) <= TOLERANCE * np.abs(near).max(0)).all():
        return Behaviour.NONE
    if not (np.abs(curves) < 1e7).all():  # A rectifier's cube stays below this.
        return Behaviour.ARITHMETIC
    curve = curves.mean(1)
    slack = TOLERANCE * np.ptp(curve[2:-2])
    rises = curve[-1] - curve[0] > 0.25 * np.ptp(curve)
    stepped = np.allclose(curve, np.round(curve))
    waves = np.count_nonzero(np.diff(curve[2:-2]) < -slack) > len(near) // 3
    plunges = curve[1] - curve[0] > 2 * abs(curve[2] - curve[1]) + slack  # Faster than any straight line.
    if not rises or stepped or waves or plunges:
        return Behaviour.ARITHMETIC
    is_bounded = abs(curve[-1] - curve[-2]) <= slack and abs(curve[0] - curve[1]) <= slack
    return Behaviour.SWITCH if is_bounded and curve.min() >= -slack else Behaviour.USUAL
