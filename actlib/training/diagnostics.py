"""Measures what happens inside each activation: dead units, saturated units, output statistics and gradients."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .sites import Site, sites

FLAT = 0.01  # A slope below this passes on almost no gradient.
SAMPLE = 4096  # Values in a histogram.
FIGURES = ("dead", "saturated", "mean", "variance", "gradient_norm")


@dataclass(frozen=True)
class Reading:
    """One activation on the probe batch. A unit is a position on the last axis: a neuron, or a channel.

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
    """x and y of the curve that they make, if it is the same for all channels."""


class Probe:
    """Runs `loss(*batch)` with every activation of `model` tapped. The model is left as it was."""

    def __init__(self, model: keras.Layer, loss: Callable[..., tf.Tensor]) -> None:
        self.sites, self.loss = list(sites(model)), loss
        self._compiled = tf.function(self._measure, autograph=False, reduce_retracing=True)

    def __call__(self, *batch: Any) -> dict[str, Reading]:
        measured = self._compiled(*batch)
        readings = {}
        for site in self.sites:
            if site.name in measured:
                figures, outputs = measured[site.name]
                named = dict(zip(FIGURES, figures.numpy().tolist(), strict=True))
                readings[site.name] = Reading(named, outputs.numpy(), *_learnt(site.function))
        return readings

    def _measure(self, *batch: Any) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        calls: dict[str, tuple[tf.Tensor, tf.Tensor]] = {}
        with ExitStack() as taps, tf.GradientTape(persistent=True) as tape:
            for site in self.sites:
                taps.enter_context(_tapped(site, tape, calls))
            loss = self.loss(*batch)
        gradients = tape.gradient(loss, {name: x for name, (x, _) in calls.items()}, unconnected_gradients="zero")
        measured = {}
        for name, (x, y) in calls.items():
            slope = tape.gradient(y, x, unconnected_gradients="zero")
            y, slope, gradient = (tf.cast(tensor, tf.float32) for tensor in (y, slope, gradients[name]))
            measured[name] = _figures(y, slope, gradient), _sample(y)
        return measured


def _learnt(function: Any) -> tuple[list[float], list[list[float]]]:
    if getattr(function, "theta", None) is None:
        return [], []
    theta, x = tf.convert_to_tensor(function.theta), np.linspace(-3, 3, 25)
    shape = [] if function.channels else [x, function.value(tf.constant(x, theta.dtype), theta)]
    return np.ravel(theta).tolist(), np.round(shape, 4).tolist()


def _sample(values: tf.Tensor) -> tf.Tensor:
    """Up to SAMPLE of the values, from random places, since a stride could keep hitting one channel."""
    flat = tf.reshape(values, [-1])
    size = tf.size(flat, tf.int64)
    places = tf.random.stateless_uniform([SAMPLE], [0, 0], 0, size, tf.int64)
    return tf.gather(flat, tf.cond(size <= SAMPLE, lambda: tf.range(size), lambda: places))


def _figures(y: tf.Tensor, slope: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
    y, slope = (tf.reshape(tensor, [-1, tf.shape(tensor)[-1]]) for tensor in (y, slope))
    off = (y == 0) & (slope == 0)
    saturated = _share((tf.abs(slope) < FLAT) & ~off, axis=0) > 0.5
    mean, variance = tf.nn.moments(y, [0, 1])
    return tf.stack([_share(tf.reduce_all(off, 0)), _share(saturated), mean, variance, tf.norm(gradient)])


def _share(condition: tf.Tensor, axis: int | None = None) -> tf.Tensor:
    return tf.reduce_mean(tf.cast(condition, tf.float32), axis)


@contextmanager
def _tapped(site: Site, tape: tf.GradientTape, calls: dict[str, tuple[tf.Tensor, tf.Tensor]]) -> Iterator[None]:
    """Record the site's input and output, at its first call, for as long as the block runs."""
    attribute = "activation" if site.inline else "call"
    function = getattr(site.layer, attribute)

    def tap(x: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        if tf.compat.v1.get_default_graph() is not graph:  # In a loop's body, whose tensors cannot be taken out.
            return function(x, *args, **kwargs)
        x = tf.identity(x)
        tape.watch(x)
        y = function(x, *args, **kwargs)
        calls.setdefault(site.name, (x, y))
        return y

    graph = tf.compat.v1.get_default_graph()
    # Through the instance's dict, because assigning to a built layer sets off Keras's tracking.
    held = vars(site.layer)
    before = held.get(attribute)
    held[attribute] = tap
    try:
        yield
    finally:
        del held[attribute]
        if before is not None:
            held[attribute] = before
