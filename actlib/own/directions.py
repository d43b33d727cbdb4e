"""Finds out which way a metric is better by trying it. Its name does not tell: `cosine_distance`, `loss_avoided`."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib import internals
from actlib.data.feeds import Batch
from actlib.training.steps import scalars

from .labels import Labels
from .outputs import Output


def measure_directions(model: keras.Model, batch: Batch, raw: Any, labels: Labels) -> dict[str, bool | None]:
    """Which way each metric moves when right answers are spoilt. None where that is not always the same way."""
    _, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
    random = np.random.default_rng(0)

    def measured(spoil: Any) -> dict[str, float]:
        answers = [
            tf.constant(spoil(output, output.ideal(target.numpy())), real.dtype) if output.is_matched else real
            for output, target, real in zip(labels.outputs, labels.targets(y), keras.tree.flatten(raw), strict=True)
        ]
        logs = internals.compiled_metrics(model, y, keras.tree.pack_sequence_as(raw, answers), weights)
        return {key: float(value) for key, value in scalars(logs).items()}

    def shifted(sign: int) -> Any:
        def spoil(output: Output, ideal: np.ndarray) -> np.ndarray:
            if output.kind == "values":
                return ideal + sign * random.uniform(0, 1, ideal.shape) * (ideal.std() or 1)
            if output.kind != "binary":
                return np.roll(ideal, sign, -1)
            return np.full_like(ideal, output.ideal(np.full((1, *ideal.shape[1:]), sign > 0)).max())

        return spoil

    best = measured(lambda output, ideal: ideal)
    spoilt = [measured(spoil) for spoil in (shifted(1), shifted(-1), lambda output, ideal: random.permutation(ideal))]
    directions = {}
    for key, value in best.items():
        ways = {value > other[key] for other in spoilt if abs(value - other[key]) > 1e-5 * abs(value) + 1e-9}
        directions[key] = ways.pop() if len(ways) == 1 else None
    return directions
