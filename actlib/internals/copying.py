"""Copies a model object by object.

Keras copies through configs. Those are missing from many users' layers, forget weights that layers share, and run
`__init__` again, which would undo an earlier swap.
"""

import copy
from collections import OrderedDict, defaultdict, deque
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import keras
import tensorflow as tf

from . import TRACKING_PREFIX

tracking = tf.__internal__.tracking

STATEFUL = (keras.Operation, keras.Variable, keras.Metric, keras.random.SeedGenerator)
# What `compile` and `fit` leave on a model. Keras expects the first kind to be None on a new model, the second absent.
UNSET = ("loss", "_compile_loss", "_compile_metrics", "_loss_tracker")
UNSET_STEPS = ("train_function", "test_function", "predict_function")
ABSENT = ("optimizer", "history", "_compile_config", "_compiled_trainable_state", "_eval_epoch_iterator")


class Copier:
    """Copies Keras's objects and the containers and closures that hold them. Models come out uncompiled.

    Everything else, such as tensors, lookup tables and plain functions, is shared with the original.
    """

    def __init__(self) -> None:
        self._copies: dict[int, Any] = {}
        self._originals: list[Any] = []  # Kept alive, so that no id is used twice.
        self._unfilled: deque[tuple[Any, Any]] = deque()

    def __call__[T](self, value: T) -> T:
        """The copy of `value`, which is the same object each time."""
        result, filled = self._copy(value), []
        # A queue, because a deep network's graph would pass Python's limit on recursion.
        while self._unfilled:
            original, blank = self._unfilled.popleft()
            # An activation that took an old one's place shares its dict with it, and so must the copies.
            if id(vars(original)) not in self._copies:
                self._remember(vars(original), self._copy(_state(original)))
            object.__setattr__(blank, "__dict__", self._copy(vars(original)))
            filled.append((original, blank))
        for _, twin in filled:
            self._renew_ids(twin)
        for original, twin in filled:
            _track_for_checkpoints(original, twin)
            if isinstance(twin, keras.random.SeedGenerator) and twin.get_config()["seed"] is None:
                # As in Keras's own copies, a layer that was given no seed draws a new one.
                twin.state.assign(keras.random.SeedGenerator(name=twin.name).state)
        return result

    def _copy(self, value: Any) -> Any:
        if isinstance(value, str | int | float | type | None):
            return value
        if id(value) not in self._copies:
            self._remember(value, self._make(value))
        return self._copies[id(value)]

    def _remember[T](self, value: Any, twin: T) -> T:
        self._copies[id(value)] = twin
        self._originals.append(value)
        return twin

    def _make(self, value: Any) -> Any:
        if isinstance(value, tracking.TrackableDataStructure):  # TensorFlow's proxy of a list, tuple or dict.
            return self._copy(list(value) if isinstance(value, list) else value.__wrapped__)
        if isinstance(value, dict | list | set):
            return self._container(value)
        if isinstance(value, tuple):
            items = [self._copy(item) for item in value]
            return value._make(items) if hasattr(value, "_make") else tuple(items)
        if isinstance(value, STATEFUL) or (type(value).__module__.startswith("keras.") and hasattr(value, "__dict__")):
            return self._later(value, object.__new__(type(value)))
        if isinstance(value, tf.Variable):
            return copy.deepcopy(value)
        if isinstance(value, MethodType):
            return MethodType(value.__func__, self._copy(value.__self__))
        if isinstance(value, partial):
            return partial(self._copy(value.func), *self._copy(value.args), **self._copy(value.keywords))
        if isinstance(value, FunctionType) and any(map(_holds_state, value.__closure__ or ())):
            return self._closure(value)
        return value

    def _later[T](self, value: Any, blank: T) -> T:
        self._unfilled.append((value, blank))
        return blank

    def _container(self, value: Any) -> Any:
        # Filled through the built-in base class, since Keras's own containers would track each item anew.
        base: Any = next(kind for kind in (OrderedDict, dict, list, set) if isinstance(value, kind))
        twin = self._remember(value, base.__new__(type(value)))
        if isinstance(value, defaultdict):
            twin.default_factory = value.default_factory
        if hasattr(value, "__dict__"):
            self._later(value, twin)
        if isinstance(value, dict):
            for key, item in value.items():
                base.__setitem__(twin, self._copy(key), self._copy(item))
        else:
            base.__init__(twin, map(self._copy, value))
        return twin

    def _closure(self, function: FunctionType) -> FunctionType:
        old = function.__closure__ or ()
        cells = tuple(CellType() if _holds_state(cell) else cell for cell in old)
        twin = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__, cells)
        twin.__kwdefaults__ = function.__kwdefaults__
        self._remember(function, self._later(function, twin))
        for before, after in zip(old, cells, strict=True):
            if after is not before:
                after.cell_contents = self._copy(before.cell_contents)
        return twin

    def _renew_ids(self, twin: Any) -> None:
        """Keras keeps the ids of what a layer tracks, and of a graph's operations."""
        if isinstance(twin, keras.Layer):
            tracker = twin._tracker
            tracker.stored_ids = {kind: set(map(id, items)) for kind, (_, items) in tracker.config.items()}
        if isinstance(twin, keras.Function):
            keys = (key.partition("_") for key in twin._nodes)
            vars(twin)["_nodes"] = {f"{id(self._copies[int(old)])}_{rest}" for old, _, rest in keys}


def _state(value: Any) -> dict[str, Any]:
    state = {name: item for name, item in vars(value).items() if not name.startswith(TRACKING_PREFIX)}
    if isinstance(value, keras.Model):
        state = {name: item for name, item in state.items() if name not in ABSENT}
        state |= dict.fromkeys(UNSET + UNSET_STEPS) | {"compiled": False}
    return state


def _track_for_checkpoints(original: Any, twin: Any) -> None:
    if isinstance(twin, keras.Layer):
        # On a bare object, because Keras would take what TensorFlow notes on a layer for new weights.
        record = tracking.AutoTrackable()
        for name, item in vars(original).items():
            if isinstance(item, tracking.Trackable) and name in vars(twin):
                setattr(record, name, vars(twin)[name])
        vars(twin).update(vars(record))


def _holds_state(cell: CellType) -> bool:
    try:
        held = keras.tree.flatten(cell.cell_contents)
    except ValueError:  # The cell's variable was never set.
        return False
    return any(isinstance(item.__self__ if isinstance(item, MethodType) else item, STATEFUL) for item in held)
