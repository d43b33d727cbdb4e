"""Sets an optimiser's learning rate without compiling its step again."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib import internals


class Rate:
    """A schedule is scaled as a whole, and goes by its highest rate within the run's `steps`."""

    def __init__(self, optimizer: keras.Optimizer, steps: int) -> None:
        held = internals.rate_of(optimizer)
        if isinstance(held, keras.Variable):
            self.given = float(f"{float(held):.6g}")
            self.variable, self._unit = held.value, 1.0
            return
        is_schedule = isinstance(held, keras.optimizers.schedules.LearningRateSchedule)
        schedule = held if is_schedule else lambda step: held()
        samples = np.unique(np.linspace(0, steps, 50).astype(int))
        self.given = float(f"{max(float(schedule(tf.constant(step))) for step in samples):.2g}")
        self.variable, self._unit = tf.Variable(1.0, trainable=False), self.given
        optimizer.learning_rate = _Scaled(schedule, self.variable)

    def set(self, rate: float) -> None:
        self.variable.assign(rate / self._unit)


class _Scaled(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, schedule: Any, factor: tf.Variable) -> None:
        self.schedule, self.factor = schedule, factor

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return self.factor * tf.cast(self.schedule(step), self.factor.dtype)
