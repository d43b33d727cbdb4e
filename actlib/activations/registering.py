"""`actlib.register`: takes in a user's activation, and refuses one that would give wrong numbers."""

import inspect
import re
import runpy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.errors import UserError
from actlib.rows import parse_activation

from .base import KERAS_OPTIONS, Activation, hashable, option_names, stray_variable, switch
from .checking import check_gradients
from .custom import CHANNEL_OPTIONS, Formula, Function, arguments_of, starting_value
from .registry import REGISTRY, Entry, gate_of


def register(
    name: str,
    value: Function | type[Activation],
    derivative: Function | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    parameter_derivatives: Mapping[str, Function] | None = None,
    per_channel: bool = False,
) -> None:
    """Make an element-wise function, or a subclass of `Activation`, usable wherever an activation's name is.

    A name that is taken, even by a built-in, gets the new meaning for layers made from now on. If the function is
    refused, nothing changes.

    Args:
        value: a function of a tensor x. Each further argument is a learnt parameter or, if it has a default, an option.
        derivative: its derivative for x, which is checked. Without one, TensorFlow derives it.
        parameters: the arguments to learn, with their starting values, as in {"a": 1.0}.
        parameter_derivatives: the derivative for any of the parameters, element by element. These are checked too.
        per_channel: whether each channel learns parameters of its own, unless a row says otherwise.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise UserError(f"{name!r} cannot name an activation: use letters, digits and _, starting with a letter.")
    if name == "gated":
        raise UserError("The name gated is kept for rows such as gated(mish). Choose another.")
    if isinstance(value, type):
        if derivative or parameters or parameter_derivatives or per_channel:
            raise UserError(f"{name} is a class, so it states its own derivatives and parameters. Register it alone.")
        factory, options = Checked(name, _subclass(value)), list(option_names(value))
    else:
        formula = _formula(name, value, derivative, parameters or {}, parameter_derivatives or {}, per_channel)
        factory, options = Checked(name, formula), formula.options
    factory(name=name)
    REGISTRY[name] = Entry(factory, options)


def register_file(path: Path, activation: str) -> None:
    """Run a Python file and register the function or class that a row such as `snake(a=2)` names.

    `register`'s other arguments are the file's NAME_derivative, NAME_parameters, and so on.
    """
    name, options = parse_activation(activation)
    if name == "gated" and (gate := gate_of(name, options)):
        name = gate[0]
    before = REGISTRY.get(name)
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        raise UserError(f"{path} could not be run: {type(error).__name__}: {error}") from error
    if REGISTRY.get(name) is not before:
        return  # The file called `register` itself.
    if not callable(defined.get(name)):
        raise UserError(f"{path} has no function or class {name!r}. Define it as: def {name}(x): ...")
    extras = ("derivative", "parameters", "parameter_derivatives", "per_channel")
    register(name, defined[name], **{key: defined[f"{name}_{key}"] for key in extras if f"{name}_{key}" in defined})


@dataclass(frozen=True)
class Checked:
    """Makes a user's layers. Each new choice of options is checked, since a derivative may hold for just one."""

    name: str
    source: Formula | type[Activation]
    passed: set[Hashable] = field(default_factory=set)

    def __call__(self, **options: Any) -> Activation:
        own = {key: value for key, value in sorted(options.items()) if key not in KERAS_OPTIONS}
        if tf.executing_eagerly() and hashable(own) not in self.passed:
            self._check(own)
            self.passed.add(hashable(own))
        if isinstance(self.source, type) and ">" not in keras.saving.get_registered_name(self.source):
            keras.saving.register_keras_serializable("actlib.register", self.name)(self.source)
        return self.source(**options)

    def _check(self, options: Mapping[str, Any]) -> None:
        try:
            for dtype in ("float32", "float64"):
                layer = self.source(name=self.name, dtype=dtype, **options)
                copy = layer.from_config(layer.get_config()) if isinstance(self.source, type) else layer
                _check_elementwise(self.name, layer, copy)
            if _states_a_derivative(self.source):
                check_gradients(layer)
        except UserError:
            raise
        except Exception as error:
            reason = next(iter(str(error).strip().splitlines()), "")
            if "tf.Variable" in reason and "created" in reason:
                raise stray_variable(self.name) from error
            raise UserError(
                f"{self.name} must be made of tf or keras.ops operations and work in any float dtype, but in {dtype} "
                f"it raised {type(error).__name__}: {reason}"
            ) from error


def _subclass(layer: type) -> type[Activation]:
    name = layer.__name__
    if not issubclass(layer, Activation) or not hasattr(layer, "value") or layer.call is not Activation.call:
        raise UserError(f"{name} must be a subclass of actlib.Activation that defines value(self, x), and no call.")
    arguments = inspect.signature(layer.__init__).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in arguments.values()):
        raise UserError(f"{name}.__init__ must take **kwargs, and hand them to super().__init__.")
    if required := [key for key in option_names(layer) if arguments[key].default is inspect.Parameter.empty]:
        raise UserError(f"Give {required[0]} a default in {name}.__init__. Rows can then change it as an option.")
    return layer


def _formula(
    name: str,
    value: Function,
    derivative: Function | None,
    parameters: Mapping[str, Any],
    derivatives: Mapping[str, Function],
    per_channel: bool,
) -> Formula:
    if not isinstance(parameters, Mapping) or not isinstance(derivatives, Mapping):
        raise UserError('parameters and parameter_derivatives go by name, as in parameters={"a": 1.0}.')
    if not all(map(callable, [value, derivative or value, *derivatives.values()])):
        raise UserError(f"{name} and its derivatives must be functions of a tensor, such as lambda x: x * x.")
    arguments = arguments_of(value)
    for key, each in arguments.items():
        if each.default is each.empty and each.kind is not each.VAR_KEYWORD and key not in parameters:
            raise UserError(
                f'Say what {name}\'s argument {key} is: learn it with parameters={{"{key}": 1.0}} (in a file, '
                f'{name}_parameters = {{"{key}": 1.0}}), or give it a default to make it an option.'
            )
    starts = {key: starting_value(key, start).tolist() for key, start in parameters.items()}
    for key in starts:
        if key in (*KERAS_OPTIONS, *CHANNEL_OPTIONS):
            raise UserError(f"Every layer has an option {key}, so give {name}'s parameter another name.")
        if key not in arguments:
            raise UserError(f"{name} has no argument {key!r}. Write it as: lambda x, {key}: ...")
    for key in derivatives:
        if np.ndim(starts.get(key, [])):
            raise UserError(f"parameter_derivatives has {key!r}, which is not a parameter of {name} with one value.")
    if switch("per_channel", per_channel) and not starts:
        raise UserError(f'per_channel needs something to learn, as in parameters={{"a": 1.0}}, and {name} has none.')
    return Formula(name, value, derivative, starts, dict(derivatives), per_channel)


def _states_a_derivative(source: Formula | type[Activation]) -> bool:
    if isinstance(source, Formula):
        return bool(source.derivative or source.parameter_derivatives)
    return (source.derivative, source.theta_gradient) != (Activation.derivative, Activation.theta_gradient)


def _check_elementwise(name: str, layer: Activation, reloaded: Activation) -> None:
    for each in (layer, reloaded):
        if not each.built:
            each.build((2,) * 5)
    if any(weight is not layer.theta for weight in layer.weights):
        raise stray_variable(name)
    theta = [] if layer.theta is None else [tf.convert_to_tensor(layer.theta)]
    shape = [layer.channels] if layer.channels else []
    x = tf.constant(np.linspace(-2.1, 3.3, 8 * (layer.channels or 1)).reshape(8, *shape), layer.compute_dtype)
    specs = [tf.TensorSpec([None, *shape], x.dtype), *map(tf.TensorSpec.from_tensor, theta)]
    for what, function in ((name, layer.value), (f"The derivative of {name}", layer.derivative)):
        traced = tf.function(function, specs, autograph=False).get_concrete_function()
        if any(captured.dtype == tf.resource for captured in traced.captured_inputs):
            raise stray_variable(name)
        together = traced(x, *theta)
        if not together.shape and function == layer.derivative:
            continue  # A constant slope.
        # The kernels see tensors flattened, so anything that mixes elements would be silently wrong.
        if together.shape != x.shape or not _close(
            together, tf.concat([traced(part, *theta) for part in (x[:3], x[3:])], 0)
        ):
            raise UserError(f"{what} must treat each element on its own, but its result depends on the other elements.")
    if not _close(layer.value(x, *theta), reloaded.value(x, *theta)):
        raise UserError(
            f"{name} would change when saved and loaded. Its __init__ must keep each argument as it is given."
        )


def _close(a: tf.Tensor, b: tf.Tensor) -> bool:
    return np.allclose(a, b, atol=1e-6, equal_nan=True)
