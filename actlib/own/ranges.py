"""Measures which values a model's outputs can take."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

EXAMPLES_TRIED = 8
WEIGHT_SCALES = (2, 10, 100, 1000, 0.01)
"""The small one is for deep stacks of powers, which overflow at all the others."""


@dataclass(frozen=True)
class Range:
    """The values that an output takes, at the starting weights and at far larger and smaller ones."""

    shape: tuple[int, ...]
    """Of one example's."""
    low: float
    high: float
    sums_to_one: bool

    @classmethod
    def of(cls, output: tf.Tensor) -> Range:
        """What has overflowed does not count."""
        values = tf.cast(output, tf.float32).numpy()
        finite, sums = values[np.isfinite(values)], np.atleast_1d(values.sum(-1, np.float64))
        sums_to_one = values.ndim > 1 and np.allclose(sums[np.isfinite(sums)], 1, atol=0.02)
        return cls(values.shape[1:], float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf)), sums_to_one)

    @property
    def is_probability(self) -> bool:
        """Probabilities stay within 0 and 1 however large the weights are, and logits do not or die away to 0."""
        return self.low >= 0 and 0 < self.high <= 1.01

    @property
    def width(self) -> int:
        return self.shape[-1] if self.shape else 1


def ranges(model: keras.Model, x: Any) -> list[Range]:
    """One for each output. The model's weights are spoilt by this."""
    random, starts = np.random.default_rng(0), [weight.numpy() for weight in model.trainable_weights]
    x = tf.nest.map_structure(lambda part: part[:EXAMPLES_TRIED], x)
    draws = [[Range.of(output) for output in keras.tree.flatten(model(x))]]
    for scale in WEIGHT_SCALES:
        for weight, start in zip(model.trainable_weights, starts, strict=True):
            spread = np.std(start) or 1
            weight.assign(scale * spread * random.standard_normal(start.shape, np.float32))
        draws.append([Range.of(output) for output in keras.tree.flatten(model(x))])
        # With the last kernel and bias negated, a linear output is sure to show its other sign.
        for weight in model.trainable_weights[-2:]:
            weight.assign(-weight)
        draws.append([Range.of(output) for output in keras.tree.flatten(model(x))])
    return [
        Range(each[0].shape, min(r.low for r in each), max(r.high for r in each), all(r.sums_to_one for r in each))
        for each in zip(*draws, strict=True)
    ]
