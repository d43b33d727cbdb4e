"""The optimisers of the papers' experiments."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from actlib import devices


class L2Adam(keras.optimizers.Adam):
    """Adam on a loss with the term (l2 / 2) * |weights|**2, whose gradient is added on the way.

    An update is bound by memory traffic. As a term of the loss, L2 takes four more passes over every weight.
    """

    def __init__(self, learning_rate: float, l2: float) -> None:
        super().__init__(learning_rate)
        self.l2 = l2
        # Where the rest of the step runs outside XLA, this still joins the update's dozen passes.
        self._update = tf.function(self._update_all, jit_compile=devices.has_xla(), autograph=False)

    def apply(self, grads: Sequence[tf.Tensor], trainable_variables: Sequence[Any]) -> None:
        self.__dict__["stepped"] = (
            trainable_variables  # Past Keras's tracking, which would count them as its own state.
        )
        self._update(list(grads))

    def _update_all(self, gradients: list[tf.Tensor | None]) -> None:
        pairs = zip(gradients, self.stepped, strict=True)
        super().apply([g if g is None else g + self.l2 * variable for g, variable in pairs], self.stepped)


def compile_classifier(model: keras.Model, learning_rate: float, l2: float) -> keras.Model:
    """With the first paper's Eq. 14, and Adam."""
    accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy", "float32")
    model.compile(
        L2Adam(learning_rate, l2), keras.losses.SparseCategoricalCrossentropy(dtype="float32"), metrics=[accuracy]
    )
    return model


def compiled_update(optimizer: keras.Optimizer, variables: Sequence[Any]) -> Callable[[list], None]:
    """A function that applies gradients in one XLA call, for a step whose other parts run outside XLA."""
    optimizer.build(variables)

    @tf.function(jit_compile=devices.has_xla(), autograph=False)
    def apply(gradients: list[tf.Tensor | None]) -> None:
        optimizer.apply_gradients([(g, v) for g, v in zip(gradients, variables, strict=True) if g is not None])

    # An embedding's gradient is sparse, and its varying length would make XLA compile again and again.
    return lambda gradients: apply([g if g is None else tf.convert_to_tensor(g) for g in gradients])
