"""The user's targets as the loss takes them, and the weights of their classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.data.feeds import Batch, leaves
from actlib.errors import UserError

from .outputs import Output


@dataclass(frozen=True)
class Labels:
    outputs: Sequence[Output]
    places: Sequence[int | None]
    """For each output, which of y's arrays is its target."""
    class_weights: np.ndarray | None = None

    def targets(self, y: Any) -> list[Any]:
        return [None if place is None else leaves(y)[place] for place in self.places]

    def encoded(self, x: Any, y: Any, weights: Any = None) -> Batch:
        """Of arrays, or of a pipeline's tensors."""
        arrays = leaves(y)
        for output, place in zip(self.outputs, self.places, strict=True):
            if place is not None:
                arrays[place] = output.encoded(leaves(y)[place])
        return keras.utils.pack_x_y_sample_weight(x, tf.nest.pack_sequence_as(y, arrays), weights)

    def for_training(self, *batch: Any) -> Batch:
        """As under `fit`, class weights count in training alone."""
        x, y, weights = keras.utils.unpack_x_y_sample_weight(self.encoded(*batch))
        if self.class_weights is None:
            return keras.utils.pack_x_y_sample_weight(x, y, weights)
        by_class = tf.gather(self.class_weights, _class_numbers(self.outputs[0], leaves(y)[0]))
        return x, y, by_class if weights is None else by_class * tf.cast(weights, by_class.dtype)


def class_weights(given: Any, output: Output, y: np.ndarray) -> np.ndarray:
    """A weight for each class, from "balanced" or a dict by label. `y` has the encoded training targets."""
    if output.kind == "values" or (output.kind == "binary" and output.range.width > 1):
        raise UserError("class_weight needs one class for each example. Give sample weights as data's third part.")
    count = 2 if output.kind == "binary" else output.range.width
    if isinstance(given, str) and given == "balanced":
        sizes = np.bincount(np.ravel(_class_numbers(output, y)), minlength=count)
        return (sizes.sum() / np.count_nonzero(sizes) / np.maximum(sizes, 1)).astype(np.float32)
    labels = list(range(count)) if output.labels is None else output.labels.tolist()
    if not isinstance(given, Mapping):
        raise UserError(f"class_weight is 'balanced', or a dict such as {{{labels[-1]!r}: 3.0}}, not {given!r}.")
    if isinstance(labels[0], str) and given.keys() <= set(range(len(labels))):
        given = {labels[number]: weight for number, weight in given.items()}
    for label, weight in given.items():
        if label not in labels:
            raise UserError(f"class_weight has the key {label!r}, but the classes are {labels[:20]}.")
        if not (isinstance(weight, int | float | np.number) and 0 <= weight < np.inf):
            raise UserError(f"The class weight of {label!r} must be a number of at least 0, not {weight!r}.")
    return np.array([given.get(label, 1) for label in labels] + [1] * (count - len(labels)), np.float32)


def _class_numbers(output: Output, y: Any) -> tf.Tensor:
    if output.kind == "one-hot":
        return tf.argmax(y, -1, tf.int32)
    numbers = tf.cast(
        tf.round(tf.cast(y[..., 0] if len(y.shape) > 1 and y.shape[-1] == 1 else y, tf.float32)), tf.int32
    )
    return numbers if output.ignored is None else tf.where(numbers == output.ignored, 0, numbers)
