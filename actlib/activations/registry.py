"""Activations by name: the built-in ones and the user's own, in one table."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import keras

from actlib.errors import NeedsFeedForward, UserError, unknown
from actlib.rows import activation_name, parse_activation

from .base import KERAS_OPTIONS, Activation, option_names

type Factory = Callable[..., Activation]
# The gated units of "GLU Variants Improve Transformer", and the activation on each one's gate.
GATES = {"glu": "sigmoid", "reglu": "relu", "geglu": "gelu", "swiglu": "swish"}


@dataclass(frozen=True)
class Entry:
    factory: Factory
    options: Sequence[str]
    is_builtin: bool = False


@dataclass(frozen=True)
class Parcel:
    """A user's activation on its way to another process. It is opened on first use, because a function may hold a
    tensor, and making a tensor starts TensorFlow before the worker has set its threads."""

    pickled: bytes | None
    problem: str = ""
    is_builtin = False

    @classmethod
    def of(cls, entry: Entry) -> Parcel:
        try:
            return cls(cloudpickle.dumps(entry))
        except Exception as error:  # Only a run that uses this activation should fail.
            return cls(None, f"{type(error).__name__}: {error}")

    def open(self, name: str) -> Entry:
        if self.pickled is None:
            raise UserError(f"The activation {name} holds something that cannot be sent to a worker ({self.problem}).")
        return pickle.loads(self.pickled)


REGISTRY: dict[str, Entry | Parcel] = {}


def builtin[Layer: type[Activation]](name: str) -> Callable[[Layer], Layer]:
    """Give a layer class its name, and make it known to Keras's loader."""

    def add(layer: Layer) -> Layer:
        keras.saving.register_keras_serializable("actlib")(layer)
        REGISTRY[name] = Entry(layer, option_names(layer), is_builtin=True)
        return layer

    return add


def names() -> list[str]:
    """Every activation that `get` knows, the user's own included."""
    return list(REGISTRY)


def is_builtin(name: str) -> bool:
    """Whether the name has actlib's meaning. It has not once the user has registered it."""
    name, options = parse_activation(name)
    if gate := gate_of(name, options):
        return is_builtin(gate[0])
    return name in REGISTRY and REGISTRY[name].is_builtin


def users_activations() -> dict[str, Any]:
    """Everything that the user has registered, for `adopt` in another process."""
    own = {name: entry for name, entry in REGISTRY.items() if not entry.is_builtin}
    return {name: entry if isinstance(entry, Parcel) else Parcel.of(entry) for name, entry in own.items()}


def adopt(registered: Mapping[str, Any]) -> None:
    """Install another process's `users_activations()`. No TensorFlow operation runs."""
    REGISTRY.update(registered)


def known(name: str) -> Entry:
    if name not in REGISTRY:
        raise UserError(f"{unknown('activation', name, REGISTRY)} The gated ones are {', '.join(GATES)}, gated(NAME).")
    entry = REGISTRY[name]
    if isinstance(entry, Parcel):
        entry = REGISTRY[name] = entry.open(name)
    return entry


def gate_of(name: str, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The name and options of the activation on a gated unit's gate, or None if `name` is not a gated unit."""
    if name in REGISTRY or name not in (*GATES, "gated"):
        return None
    if name in GATES:
        return GATES[name], dict(options)
    if not options.get("of") or not isinstance(options["of"], str):
        raise UserError("Say which activation is on the gate, as in gated(mish).")
    gate, written = parse_activation(options["of"])
    if gate_of(gate, written):
        raise UserError(f"{options['of']} is gated already, so it cannot be on a gate.")
    return gate, written | {key: value for key, value in options.items() if key != "of"}


def get(activation: str, /, **options: Any) -> Activation:
    """A new layer of an activation, given as `"isrlu"` or `"isrlu(alpha=2)"`.

    `options` are its own (`alpha`) or any Keras layer's (`name`, `dtype`).
    """
    name, written = parse_activation(activation)
    options = written | options
    if gate_of(name, options):
        raise NeedsFeedForward(
            f"{activation_name(name, options if name == 'gated' else {})} is a gated unit, which changes a layer's "
            "width. In place of Dense(256), activation(), Dense(64), write activation.feed_forward(256, 64)."
        )
    entry = known(name)
    allowed = {*entry.options, *KERAS_OPTIONS}
    if wrong := sorted(options.keys() - allowed):
        raise UserError(f"{name} has no option {wrong[0]!r}. Choose from: {', '.join(sorted(allowed))}.")
    return entry.factory(**options)
