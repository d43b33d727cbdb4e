"""Checks a stated derivative against the function's own values."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from actlib.errors import UserError

from .base import Activation
from .registry import get

STEP = 1e-6
TOLERANCE = 1e-4  # Lets through constants that are typed to five digits, as papers print them.


def check_gradients(activation: str | Activation) -> float:
    """Compare an activation's gradients with central differences in float64, on 512 points between -20 and 20.

    Learnt parameters are moved a little at random, so that no term hides behind a coefficient of 0.
    Returns the largest error, relative to 1 + |slope|. Raises a `ValueError` with the worst point if it is over 1e-4.
    """
    layer = get(activation, dtype="float64") if isinstance(activation, str) else activation
    name = activation if isinstance(activation, str) else layer.name
    if not layer.built and layer.theta is None:
        layer = layer.from_config(layer.get_config())  # A copy, since building fixes the number of channels.
        layer.build((2,) * 5)
    random = np.random.default_rng(0)
    # Random points, because round numbers are where the kinks are.
    points = np.concatenate([random.uniform(-4, 4, 384), random.uniform(-20, 20, 128)])
    x = tf.constant(np.repeat(points[:, None], layer.channels, 1) if layer.channels else points)
    theta = [] if layer.theta is None else [_moved(np.asarray(layer.theta, float), random)]

    # A function such as a square root has no value at some points, and so no slope to hold its derivative to.
    is_defined = np.isfinite(layer.value(x, *theta)).reshape(len(points), -1).all(1)
    if not is_defined.any():
        raise UserError(f"{name} has no finite value between -20 and 20.")
    x = x[is_defined]

    numeric = _difference(lambda step: layer.value(x + step, *theta))
    worst = _compare(f"derivative of {name}", "x", x.numpy(), layer.derivative(x, *theta).numpy(), numeric)
    for start in theta:
        upstream = tf.constant(random.normal(size=x.shape))
        axes = np.eye(np.size(start)).reshape(-1, *start.shape)
        columns = [_difference(lambda step, s=start, a=axis: layer.value(x, s + step * a)) for axis in axes]  # type: ignore[misc]
        numeric = np.array([np.sum(column * upstream) for column in columns])
        stated = np.ravel(layer.theta_gradient(x, start, upstream))
        if stated.size != numeric.size:
            raise UserError(f"The theta gradient of {name} has {stated.size} values, but theta has {numeric.size}.")
        worst = max(worst, _compare(f"theta gradient of {name}", "index", np.arange(len(axes)), stated, numeric))
    return worst


def _moved(theta: np.ndarray, random: np.random.Generator) -> tf.Tensor:
    # Signs stay, because a formula may take a parameter's root or logarithm.
    return tf.constant(np.where(theta == 0, 0.5, theta) * random.uniform(0.6, 0.95, theta.shape), tf.float64)


def _difference(moved: Callable[[float], tf.Tensor]) -> np.ndarray:
    return np.asarray((moved(STEP) - moved(-STEP)) / (2 * STEP))


def _compare(what: str, axis: str, places: np.ndarray, stated: np.ndarray, numeric: np.ndarray) -> float:
    errors = np.nan_to_num(np.abs(stated - numeric) / (1 + np.abs(numeric)), nan=np.inf)
    worst = np.unravel_index(errors.argmax(), errors.shape)
    if errors[worst] > TOLERANCE:
        raise UserError(
            f"The {what} is wrong at {axis} = {places[worst]:.4g}: it gives "
            f"{np.broadcast_to(stated, errors.shape)[worst]:.6g}, but the values change by {numeric[worst]:.6g}."
        )
    return float(errors[worst])
