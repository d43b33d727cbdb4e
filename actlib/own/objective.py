"""Compiles the user's model with what they gave, and with what was decided in the place of what they left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras

from actlib import internals
from actlib.errors import UserError

from .metrics import Adapted
from .outputs import Output

PASSED_ON = ("loss_weights", "run_eagerly")


def compile_arguments(model: keras.Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the model was compiled with, under those that `compare` was given."""
    return internals.compile_arguments(model) | {key: value for key, value in given.items() if value is not None}


def output_names(model: keras.Model, outputs: Any) -> list[str]:
    """In the order of `keras.tree.flatten`."""
    count = len(keras.tree.flatten(outputs))
    if isinstance(outputs, dict) and len(outputs) == count:
        return [path[0] for path, _ in keras.tree.flatten_with_path(outputs)]
    return list(getattr(model, "output_names", None) or (f"output_{k + 1}" for k in range(count)))


def for_each_output(given: Any, names: Sequence[str], what: str) -> list[Any]:
    """A loss, a target or a list of metrics, given by name, by place or once for all."""
    if isinstance(given, dict):
        if len(names) == len(given) == 1:
            return list(given.values())
        if unknown := given.keys() - set(names):
            raise UserError(f"{what} names {min(unknown)!r}, but the model's outputs are {', '.join(names)}.")
        return [given.get(name) for name in names]
    if isinstance(given, list | tuple):
        if len(given) != len(names):
            raise UserError(f"The model has {len(names)} outputs, but {what} has {len(given)} parts.")
        return list(given)
    return [given] * len(names)


def as_loss(given: Any) -> Any:
    """None also for "crossentropy", which leaves the choice of one to us."""
    if given is None or (isinstance(given, str) and given.lower() in ("crossentropy", "ce")):
        return None
    try:
        return keras.losses.get(given)
    except (ValueError, TypeError) as error:
        raise UserError(f"Keras does not know the loss {given!r}.") from error


@dataclass(frozen=True)
class Objective:
    outputs: Sequence[Output]
    adds_loss: bool
    """Whether the model has no loss, so that each output gets the usual one for its kind."""
    adds_metric: bool
    """Whether `metric=` is a new one, and not the name of one that the model has."""
    has_own_steps: bool
    """Whether the user has compiled a model that trains and tests by its own code. Then nothing is added to it."""

    def compile(self, model: keras.Model, outputs: Any, given: Mapping[str, Any]) -> list[Adapted]:
        """`outputs` are the model's for some batch. Returns the metrics, in the order of their results."""
        arguments, names = compile_arguments(model, given), output_names(model, outputs)
        plain, weighted = (self._listed(arguments.get(key), names, key) for key in ("metrics", "weighted_metrics"))
        if self.adds_metric:
            more = self._listed(arguments["metric"], names, "metric")
            plain = [new + old for new, old in zip(more, plain, strict=True)]
        if not any(plain + weighted) and not self.has_own_steps:
            plain = [[output.default_metric] if output.is_matched else [] for output in self.outputs]
        plain, weighted = (
            [_adapted(*pair) for pair in zip(each, self.outputs, strict=True)] for each in (plain, weighted)
        )

        loss = arguments.get("loss")
        if self.adds_loss:
            loss = _packed([output.default_loss for output in self.outputs], names, outputs)
        # A model's own `compile` may take other arguments. It has run already, if the user had need of it.
        compile = keras.Model.compile if model.compiled else type(model).compile
        compile(
            model,
            optimizer=_optimizer(model, given.get("optimizer")),
            loss=loss,
            metrics=_packed(plain, names, outputs) if any(plain) else None,
            **({"weighted_metrics": _packed(weighted, names, outputs)} if any(weighted) else {}),
            **{key: arguments[key] for key in PASSED_ON if arguments.get(key)},
        )
        return [metric for metrics in plain + weighted for metric in metrics]

    def _listed(self, given: Any, names: Sequence[str], what: str) -> list[list[Any]]:
        each = [given] if len(names) == 1 else for_each_output(given or None, names, what)
        return [[metric for metric in keras.tree.flatten(metrics) if metric is not None] for metrics in each]


def _adapted(given: list[Any], output: Output) -> list[Adapted]:
    """Of two with one name, the first: `metric=` may repeat one that the model has."""
    metrics = [Adapted(metric, output) for metric in given]
    return [m for k, m in enumerate(metrics) if not any(m.is_named and m.name == other.name for other in metrics[:k])]


def _packed(each: list[Any], names: Sequence[str], outputs: Any) -> Any:
    if len(each) == 1:
        return each[0]
    return dict(zip(names, each, strict=True)) if isinstance(outputs, dict) else each


def _optimizer(model: keras.Model, given: Any) -> keras.Optimizer:
    if given is None:
        return model.optimizer if model.compiled and model.optimizer else keras.optimizers.Adam()
    try:
        return keras.optimizers.get(given() if callable(given) else given)
    except (ValueError, TypeError) as error:
        raise UserError(f"Keras does not know the optimizer {given!r}.") from error
