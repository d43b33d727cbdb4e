"""Activations by name: the built-in ones and the user's own, in one table."""

import inspect
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import cloudpickle
import keras

from actlib.errors import UserError, unknown
from actlib.rows import parse_activation

from .base import Activation

Layer = TypeVar("Layer", bound=type[Activation])
Factory = Callable[..., Activation]
KERAS_OPTIONS = ("name", "dtype", "trainable")


@dataclass(frozen=True)
class Entry:
    factory: Factory
    is_builtin: bool = False


@dataclass(frozen=True)
class Parcel:
    """A user's activation on its way to another process. It is opened on first use, because a function may hold a
    tensor, and making a tensor starts TensorFlow before the worker has set its threads."""

    pickled: bytes | None
    problem: str = ""
    is_builtin = False

    @classmethod
    def of(cls, entry: Entry) -> "Parcel":
        try:
            return cls(cloudpickle.dumps(entry))
        except Exception as error:  # Only a run that uses this activation should fail.
            return cls(None, f"{type(error).__name__}: {error}")

    def open(self, name: str) -> Entry:
        if self.pickled is None:
            raise UserError(f"The activation {name} holds something that cannot be sent to a worker ({self.problem}).")
        return pickle.loads(self.pickled)


REGISTRY: dict[str, Entry | Parcel] = {}


def builtin(name: str) -> Callable[[Layer], Layer]:
    """Give a layer class its name, and make it known to Keras's loader."""

    def add(layer: Layer) -> Layer:
        REGISTRY[name] = Entry(keras.saving.register_keras_serializable("actlib")(layer), is_builtin=True)
        return layer

    return add


def names() -> list[str]:
    """Every activation that `get` knows, the user's own included."""
    return list(REGISTRY)


def is_builtin(name: str) -> bool:
    """Whether the name has actlib's meaning. It has not once the user has registered it."""
    name, _ = parse_activation(name)
    return name in REGISTRY and REGISTRY[name].is_builtin


def users_activations() -> dict[str, Any]:
    """Everything that the user has registered, for `adopt` in another process."""
    own = {name: entry for name, entry in REGISTRY.items() if not entry.is_builtin}
    return {name: entry if isinstance(entry, Parcel) else Parcel.of(entry) for name, entry in own.items()}


def adopt(registered: Mapping[str, Any]) -> None:
    """Install another process's `users_activations()`. No TensorFlow operation runs."""
    REGISTRY.update(registered)


def known(name: str) -> Factory:
    """What makes the layers of this name."""
    if name not in REGISTRY:
        raise unknown("activation", name, REGISTRY)
    entry = REGISTRY[name]
    if isinstance(entry, Parcel):
        entry = REGISTRY[name] = entry.open(name)
    return entry.factory


def get(activation: str, /, **options: Any) -> Activation:
    """A new layer of an activation, given as `"isrlu"` or `"isrlu(alpha=2)"`.

    `options` are its own (`alpha`) or any Keras layer's (`name`, `dtype`).
    """
    name, written = parse_activation(activation)
    factory, options = known(name), written | options
    allowed = {*inspect.signature(factory).parameters, *KERAS_OPTIONS} - {"kwargs"}
    if wrong := sorted(options.keys() - allowed):
        raise UserError(f"{name} has no option {wrong[0]!r}. Choose from: {', '.join(sorted(allowed))}.")
    return factory(**options)


class Maker:
    """The `activation` that a `build` function gets. Each call makes a new layer."""

    def __init__(self, activation: str, /, **options: Any) -> None:
        self.name, written = parse_activation(activation)
        self.options = written | options
        self.made = 0
        """The number of layers made so far."""
        get(self.name, **{"name": "trial", **self.options})

    def __call__(self, *inputs: Any, **options: Any) -> Activation:
        if inputs:
            raise UserError("`activation` makes a layer, so call it first: Dense(64, activation=activation()).")
        # Names are the same for every activation, so that TensorBoard draws all rows' first one in one chart.
        layer = get(self.name, **{"name": f"activation{self.made + 1}", **self.options, **options})
        self.made += 1
        return layer


def maker(activation: str, /, **options: Any) -> Maker:
    """A `Maker` of this activation. Its name and options are checked at once."""
    return Maker(activation, **options)
