"""Measures what happens inside each activation: dead units, saturated units, output statistics and gradients."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.activations import Activation

from .behaviour import spread
from .dataflow import nearest_weight
from .tracing import MIXING, Trace, Use

FLAT = 0.01  # A slope below this passes on almost no gradient.
SAMPLE = 4096  # Values in a histogram.
STRIDE = 2_654_435_761  # A prime, so that a sample neither repeats a value nor keeps hitting one channel.
FIGURES = ("dead", "saturated", "mean", "variance", "gradient_norm")
IN_A_LOOP = "inside a loop, a branch or a function of its own"


@dataclass(frozen=True)
class Reading:
    """One activation on the probe batch, over all its uses, without masked steps. A unit is a neuron, or a channel.

    `figures` has
    - dead: the share of units whose output and slope are both 0 for every input;
    - saturated: the share of units that are flat, yet not switched off in that way, for most inputs;
    - mean, variance: of the outputs;
    - gradient_norm: of the loss with respect to the activation's input.
    """

    figures: dict[str, float]
    outputs: np.ndarray
    theta: list[float]
    """The learnt parameters, if any."""
    shape: list[list[float]]
    """x and y of the curve that they make: the mean curve, if each channel has its own."""


class Probe:
    """Runs `loss(*batch)` with every activation of `model` tapped. The model is left as it was.

    If the loss is None, the gradient norms are NaN.
    """

    def __init__(self, model: keras.Layer, loss: Callable[..., tf.Tensor | None]) -> None:
        self.model, self.loss = model, loss
        self.skipped: dict[str, str] = {}
        """After a call, the reason for each activation that has no reading."""
        self._uses: dict[str, Use] = {}
        self._compiled = tf.function(self._measure, autograph=False)

    def __call__(self, *batch: Any) -> dict[str, Reading]:
        batch = tf.nest.map_structure(_as_tensor, batch)
        # Called directly, the function would warn of retracing once a program has made five probes.
        measured = self._compiled.get_concrete_function(*batch)(*batch)
        return {
            name: Reading(
                dict(zip(FIGURES, measured[name][0].numpy().tolist(), strict=True)),
                measured[name][1].numpy(),
                *_learnt(use),
            )
            for name, use in self._uses.items()
            if name in measured
        }

    def _measure(self, *batch: Any) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        trace = Trace(self.model)
        with trace.recording():
            loss = self.loss(*batch)
        self.skipped, chosen = trace.unseen(), {}
        for name, uses in trace.uses.items():
            if not all(use.is_elementwise for use in uses):
                self.skipped[name] = MIXING
            elif reachable := [use for use in uses if not trace.is_inner(use)]:
                chosen[name] = reachable
            else:
                self.skipped[name] = IN_A_LOOP
        self._uses |= {name: uses[0] for name, uses in chosen.items()}
        every = [use for uses in chosen.values() for use in uses]
        inputs = [use.x for use in every]
        found = [tf.constant(np.nan)] * len(every) if loss is None else _gradients(loss, inputs)
        gradients = dict(zip(every, found, strict=True))
        return {name: _summary(uses, [gradients[use] for use in uses]) for name, uses in chosen.items()}


def _as_tensor(value: Any) -> Any:
    return tf.constant(value) if isinstance(value, np.ndarray) else value


def _gradients(of: tf.Tensor, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    gradients = tf.gradients(of, inputs, unconnected_gradients="zero") if inputs else []
    return [tf.convert_to_tensor(gradient) for gradient in gradients]


def _learnt(use: Use) -> tuple[list[float], list[list[float]]]:
    layer = use.site.function if use.site else None
    if not isinstance(layer, Activation) or not layer.weights:
        return [], []
    x = np.linspace(-3, 3, 25)
    y = layer.call(tf.constant(spread(x, [len(x), layer.channels or 1]), tf.float32))
    theta = np.concatenate([weight.numpy().ravel() for weight in layer.weights])
    return theta.tolist(), np.round([x, y.numpy().mean(1)], 4).tolist()


def _summary(uses: list[Use], gradients: list[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """The figures, and a sample of the outputs."""
    # A shared activation meets the same units again only where the same weights feed it.
    groups = defaultdict(list)
    for use in uses:
        groups[len(uses) > 1 and nearest_weight(use.x), use.x.shape[use.axis]].append(use)
    dead, saturated, outputs = [], [], []
    for group in groups.values():
        y = _joined([_by_unit(use.y, use) for use in group])
        slope = _joined([_by_unit(_gradients(use.y, [use.x])[0], use) for use in group])
        off = (y == 0) & (slope == 0)
        dead.append(tf.reduce_all(off, 0))
        saturated.append(_share((tf.abs(slope) < FLAT) & ~off) > 0.5)
        outputs.append(tf.reshape(y, [-1]))
    values = _joined(outputs)
    norm = tf.norm(_joined([tf.reshape(tf.cast(gradient, tf.float32), [-1]) for gradient in gradients]))
    figures = [_share(_joined(dead)), _share(_joined(saturated)), *tf.nn.moments(values, [0]), norm]
    size = tf.size(values, tf.int64)
    return tf.stack(figures), tf.gather(values, tf.range(tf.minimum(size, SAMPLE)) * STRIDE % size)


def _by_unit(tensor: tf.Tensor, use: Use) -> tf.Tensor:
    """A matrix with a column for each unit."""
    tensor, rank = tf.cast(tensor, tf.float32), use.x.shape.rank
    if use.axis not in (-1, rank - 1):
        tensor = keras.ops.moveaxis(tensor, use.axis, -1)
    elif use.mask is not None:
        tensor = tf.boolean_mask(tensor, tf.cast(use.mask, tf.bool))
    return tf.reshape(tensor, [-1, 1 if rank < 2 else tensor.shape[-1] or tf.shape(tensor)[-1]])


def _joined(tensors: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat(tensors, 0) if len(tensors) > 1 else tensors[0]


def _share(condition: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.cast(condition, tf.float32), 0)
