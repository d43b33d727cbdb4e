"""Every private name of TensorFlow and Keras that actlib uses is in this package.

Each has a test that fails if it changes its meaning.
"""

import random
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras.src.backend.common import global_state
from keras.src.saving.serialization_lib import record_object_after_serialization
from tensorflow.python.eager import context
from tensorflow.python.framework import config, random_seed

# What an operation's own seed is joined with when there is no global one.
DEFAULT_GLOBAL_SEED: int = random_seed.DEFAULT_GRAPH_SEED
TRACKING_PREFIX = "_self_"
"""Of the attributes in which TensorFlow keeps its record of a layer's others."""


def sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """The layers that a layer holds. Only models have a public `layers`."""
    return layer._flatten_layers(include_self=False)


def mark_if_shared(layer: keras.Layer) -> None:
    """For `get_config`. It does nothing outside `save`.

    Keras marks a shared object from its second use on, and its mark on the first is lost if that is inside another
    layer's config. Counting one use in advance gets every use marked.
    """
    record_object_after_serialization(layer, {})


def mask_of(tensor: tf.Tensor) -> tf.Tensor | None:
    return getattr(tensor, "_keras_mask", None)


def with_mask(tensor: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    if mask is not None:
        tensor._keras_mask = mask
    return tensor


def compile_arguments(model: keras.Model) -> dict[str, Any]:
    """The very objects that `compile` was given. `get_compile_config` has copies, which lose functions."""
    return dict(model._compile_config.config) if model.compiled else {}


def total_loss(model: keras.Model, x: Any, y: Any, outputs: Any, weights: Any, training: bool) -> tf.Tensor:
    """`compute_loss`, also where a subclass's takes no `training`."""
    return model._compute_loss(x, y, outputs, weights, training)


def compiled_metrics(model: keras.Model, y: Any, outputs: Any, weights: Any) -> dict[str, tf.Tensor]:
    """The metrics that `compile` was given, on this batch alone, in their order and under their names in the logs."""
    if (metrics := model._compile_metrics) is None:
        return {}
    metrics.reset_state()
    metrics.update_state(y, outputs, weights)
    return metrics.result()


@contextmanager
def without_loss(model: keras.Model) -> Iterator[mock.Mock]:
    """Inside it, the compiled loss is 0. Its `called` tells whether a custom `compute_loss` has need of one."""
    with mock.patch.dict(vars(model), _compile_loss=(loss := mock.Mock(return_value=tf.zeros(())))):
        yield loss


@contextmanager
def uncompiled(model: keras.Layer) -> Iterator[None]:
    """For saving a model without its optimiser, loss and metrics."""
    blank = {"compiled": False, "optimizer": None, "_compile_metrics": None, "_compile_loss": None}
    with mock.patch.dict(vars(model), blank | {"_loss_tracker": None} if getattr(model, "compiled", False) else {}):
        yield


def wrapped_function(metric: keras.Metric) -> Any:
    """What a `MeanMetricWrapper` averages."""
    return metric._fn


def rate_of(optimizer: keras.Optimizer) -> Any:
    """The variable, schedule or function behind `learning_rate`."""
    return getattr(optimizer, "inner_optimizer", optimizer)._learning_rate


def with_rate(optimizer: keras.Optimizer, rate: float) -> AbstractContextManager[Any]:
    """Inside it, the optimiser has this rate in the place of its schedule."""
    return mock.patch.dict(vars(optimizer), _learning_rate=keras.Variable(rate))


def weight_decay_exclusions(optimizer: keras.Optimizer) -> tuple[str | None, bool]:
    """The pattern of the names in `exclude_from_weight_decay`, and whether it was given variables too."""
    pattern = getattr(optimizer, "_exclude_from_weight_decay_pattern", None)
    return pattern and pattern.pattern, bool(getattr(optimizer, "_exclude_from_weight_decay", None))


def dataset_inputs(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    return dataset._inputs()


def global_seed() -> int | None:
    return context.global_seed()


def reseed(seed: int) -> None:
    """A new session with this seed, but for TensorFlow's cached kernels, which take long to make again.

    Those of stateful random operations go on from where they were, so this is for code that has none.
    """
    global_state.GLOBAL_STATE_TRACKER = threading.local()
    with mock.patch.object(context.pywrap_tfe, "TFE_ContextClearCaches"):
        keras.utils.set_random_seed(seed)


@contextmanager
def watching_stateful_random() -> Iterator[mock.Mock]:
    """Its `called` tells whether the block has used an operation such as `tf.random.normal`."""
    with mock.patch.object(random_seed, "get_seed", wraps=random_seed.get_seed) as spy:
        yield spy


@contextmanager
def borrowed_session(seed: int) -> Iterator[None]:
    """Seeds everything and numbers layers from the start. Afterwards the user's own state is as it was."""
    python, numpy = random.getstate(), np.random.get_state()
    session, eager = global_state.GLOBAL_STATE_TRACKER, context.context()
    tensorflow = {name: vars(eager).get(name) for name in ("_seed", "_rng")}
    global_state.GLOBAL_STATE_TRACKER = threading.local()
    for name in ("dtype_policy", "custom_objects_scope_dict"):
        global_state.set_global_attribute(name, getattr(session, name, None))
    try:
        keras.utils.set_random_seed(seed)
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        vars(eager).update(tensorflow)
        global_state.GLOBAL_STATE_TRACKER = session


@contextmanager
def op_determinism() -> Iterator[None]:
    """Under it, tf.data runs stateful functions one at a time. The public switch cannot be turned off again."""
    was_on = config.is_op_determinism_enabled()
    config.enable_op_determinism()
    try:
        yield
    finally:
        if not was_on:
            config.disable_op_determinism()
