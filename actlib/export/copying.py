"""`actlib.to_keras`: replaces each of actlib's layers in a model, wherever it sits."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import keras
import tensorflow as tf

from actlib.activations import Activation, FeedForward
from actlib.errors import UserError
from actlib.models.layers import FourierConv2D, FusedBatchNormalization

from .formulas import OTHERWISE, stock_function

STOCK_CLASSES = {FourierConv2D: keras.layers.Conv2D, FusedBatchNormalization: keras.layers.BatchNormalization}
OURS = (Activation, FeedForward, *STOCK_CLASSES)


def to_keras(model: keras.Model) -> keras.Model:
    """A copy of a model in stock layers and operations, which loads where actlib is not installed.

    It gives the same outputs, to rounding, and is not compiled. Learnt activations keep their shape as constants.
    """
    if not _is_graph(model):
        raise UserError(
            "to_keras takes a Sequential or Functional model that knows its input's shape. "
            f"Start it with keras.Input. {OTHERWISE}"
        )
    for layer in _within(model):
        if type(layer).__module__.startswith("actlib.") and not isinstance(layer, OURS):
            raise UserError(
                f"Only actlib can load the layer {layer.name}, and Keras has none like it. If it is a block of yours "
                f"that swap changed, give it its activation as an argument that its get_config returns. {OTHERWISE}"
            )
        for ours in (Activation, FeedForward):
            if isinstance(layer, ours) and (type(layer).call, type(layer).__call__) != (ours.call, ours.__call__):
                raise UserError(
                    f"The layer {layer.name} is a subclass of actlib's {ours.__name__} with a call of its own, which "
                    f"to_keras cannot copy. Put an activation's whole formula into its value method. {OTHERWISE}"
                )
    stock = _Converter().graph(model)
    # So far it shares its untouched layers with the original. Only Keras's own files hold all of a layer's state.
    with TemporaryDirectory() as folder, _classes_known(stock):
        stock.save(Path(folder, "stock.keras"))
        return keras.saving.load_model(Path(folder, "stock.keras"), safe_mode=False)


class _Converter:
    def __init__(self) -> None:
        self.converted: dict[int, keras.Layer] = {}
        self.uses: Counter[int] = Counter()

    def graph(self, model: keras.Model) -> keras.Model:
        if isinstance(model, keras.Sequential):
            x = keras.Input(batch_shape=model.inputs[0].shape, dtype=model.inputs[0].dtype, name=_input_name(model))
            layers = [x]
            for layer in model.layers:
                layers.append(self.layer(layer, x))
                x = layers[-1](x)
            return keras.Sequential(layers, name=model.name)
        starts = [layer for layer in model.layers if isinstance(layer, keras.layers.InputLayer)]
        copies = {id(layer.output): layer.from_config(layer.get_config()).output for layer in starts}
        return keras.models.clone_model(
            model,
            input_tensors=keras.tree.map_structure(lambda x: copies[id(x)], model.input),
            clone_function=lambda layer: layer,
            call_function=lambda layer, *args, **kwargs: self.layer(layer, *args, **kwargs)(*args, **kwargs),
        )

    def layer(self, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The layer to call with these symbolic arguments in place of this one."""
        if not isinstance(layer, keras.Layer) or not any(isinstance(each, OURS) for each in _within(layer)):
            return layer
        x = keras.tree.flatten([args, kwargs])[0]
        if isinstance(layer, Activation):
            return self.activation(layer, x)
        if id(layer) not in self.converted:
            if _is_graph(layer):
                self.converted[id(layer)] = self.graph(layer)
            elif isinstance(layer, FeedForward):
                self.converted[id(layer)] = self.feed_forward(layer, x)
            else:
                self.converted[id(layer)] = self.holder(layer, args, kwargs)
        return self.converted[id(layer)]

    def activation(self, layer: Activation, x: keras.KerasTensor) -> keras.Layer:
        # Each use gets a layer of its own, because a model of operations takes inputs of one rank only.
        self.uses[id(layer)] += 1
        use = self.uses[id(layer)]
        return keras.layers.Activation(
            stock_function(layer, len(x.shape)),
            name=layer.name if use == 1 else f"{layer.name}_use{use}",
            dtype=layer.dtype_policy,
            activity_regularizer=layer.activity_regularizer,
        )

    def feed_forward(self, block: FeedForward, like: keras.KerasTensor) -> keras.Model:
        x = keras.Input(batch_shape=(*[None] * (len(like.shape) - 1), like.shape[-1]), dtype=block.compute_dtype)
        activation = block.activation
        if not isinstance(activation, keras.Layer):
            activation = keras.layers.Activation(activation, dtype=block.dtype_policy)
        return keras.Model(x, block.apply(lambda y: self.layer(activation, y)(y), x), name=block.name)

    def holder(self, layer: keras.Layer, args: Any, kwargs: Any) -> keras.Layer:
        """A layer that holds some of ours, such as a Dense with an activation, made anew from its config."""
        parts = _our_parts(layer)
        inputs = _inputs_of(parts, layer, args, kwargs)
        with ExitStack() as patches:
            for part in parts:
                if id(part) in inputs:
                    stand_in = keras.saving.serialize_keras_object(self.layer(part, inputs[id(part)]))
                    patches.enter_context(_patched(part, "get_config", lambda c=stand_in: {"stand_in": c}))
            config = _with_stand_ins(keras.saving.serialize_keras_object(layer)["config"])
        with _classes_known(layer):
            copy = STOCK_CLASSES.get(type(layer), type(layer)).from_config(config)
        copy(*args, **kwargs)
        if left := _our_parts(copy):
            raise UserError(
                f"The layer {layer.name} makes actlib's {type(left[0]).__name__} in its own code, where to_keras "
                f"cannot replace it. Give it the activation as an argument that its get_config returns. {OTHERWISE}"
            )
        constants = {id(each.theta) for each in _within(layer) if isinstance(each, Activation)}
        copy.set_weights([weight.numpy() for weight in layer.weights if id(weight) not in constants])
        return copy


def _is_graph(model: Any) -> bool:
    """Whether Keras knows the model as a graph of layers, and not only as code."""
    if isinstance(model, keras.Sequential):
        return model.built and bool(getattr(model, "inputs", None))
    return isinstance(model, keras.Model) and isinstance(model, keras.Function)


def _input_name(model: keras.Sequential) -> str:
    return model.get_config()["layers"][0]["config"]["name"]


def _within(layer: keras.Layer, stop_at: tuple[type, ...] = ()) -> list[keras.Layer]:
    """The layer and all that it holds, each once, without looking into those of the classes to stop at."""
    found = [layer]
    for holder in found:
        if holder is layer or not isinstance(holder, stop_at):
            held = holder.layers if isinstance(holder, keras.Model) else keras.tree.flatten(dict(vars(holder)))
            found.extend(each for each in held if isinstance(each, keras.Layer) and each not in found)
    return found


def _our_parts(layer: keras.Layer) -> list[keras.Layer]:
    return [each for each in _within(layer, stop_at=OURS)[1:] if isinstance(each, OURS)]


def _inputs_of(parts: list[keras.Layer], holder: keras.Layer, args: Any, kwargs: Any) -> dict[int, keras.KerasTensor]:
    """What each part is called with, by its id, when the layer that holds it is traced."""
    inputs = {}

    def watched(part: keras.Layer) -> Any:
        call = part.call

        def watch(x: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
            inputs[id(part)] = keras.KerasTensor(tuple(x.shape), x.dtype.name)
            return call(x, *args, **kwargs)

        return _patched(part, "call", watch)

    def spec(x: Any) -> Any:
        return tf.TensorSpec(x.shape, x.dtype) if isinstance(x, keras.KerasTensor) else x

    with ExitStack() as patches:
        for part in parts:
            patches.enter_context(watched(part))
        trace = tf.function(lambda args, kwargs: holder(*args, **kwargs))
        trace.get_concrete_function(*keras.tree.map_structure(spec, (args, kwargs)))
    return inputs


def _with_stand_ins(config: Any, key: Any = None) -> Any:
    if isinstance(config, list | tuple):
        return type(config)(map(_with_stand_ins, config))
    if not isinstance(config, dict):
        return config
    if not (isinstance(config.get("config"), dict) and "stand_in" in config["config"]):
        return {key: _with_stand_ins(value, key) for key, value in config.items()}
    stand_in = config["config"]["stand_in"]
    if key in ("activation", "recurrent_activation") and stand_in["class_name"] == "Activation":
        return stand_in["config"]["activation"]
    return config | {"build_config": None} | stand_in


def _classes_known(layer: keras.Layer) -> Any:
    """A scope in which Keras can load the user's own classes of layer, registered or not."""
    own = {type(each) for each in _within(layer) if not type(each).__module__.startswith(("keras.", "actlib."))}
    return keras.saving.custom_object_scope({keras.saving.get_registered_name(each): each for each in own})


@contextmanager
def _patched(layer: keras.Layer, method: str, replacement: Any) -> Iterator[None]:
    vars(layer)[method] = replacement
    try:
        yield
    finally:
        del vars(layer)[method]
