"""The diagnostics, for any `Model.fit`."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from actlib.errors import UserError

from .diagnostics import Probe
from .summaries import Summaries


class Diagnostics(keras.callbacks.Callback):
    """Measures each activation after every epoch: dead and saturated units, output statistics, the gradient norm.

    Args:
        data: `(x, y)` or a batched `tf.data.Dataset`, whose first examples (or first batch) are measured.
        log_dir: where to write TensorBoard summaries, or None to write nothing.
        examples: how many examples of `(x, y)` to use.

    The figures are also in `table`, with a line for each epoch and layer.
    """

    def __init__(self, data: Any, log_dir: str | Path | None = "runs/diagnostics", examples: int = 256) -> None:
        super().__init__()
        if isinstance(data, tf.data.Dataset):
            self.batch = next(iter(data))
        else:
            self.batch = tf.nest.map_structure(lambda part: tf.constant(np.asarray(part[:examples])), data)
        if not isinstance(self.batch, tuple | list) or len(self.batch) not in (2, 3):
            raise UserError("Diagnostics needs inputs and targets: (x, y), or a Dataset of such batches.")
        self.log_dir = log_dir
        self.lines: list[dict[str, Any]] = []

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.lines)

    def on_train_begin(self, logs: Any = None) -> None:
        self.probe: Probe | None = None
        self.summaries = Summaries(Path(self.log_dir)) if self.log_dir else None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        # Not at the start, when a subclassed model may not have made its layers yet.
        self.probe = self.probe or Probe(self.model, self._loss)
        readings = self.probe(*self.batch[:2])
        self.lines += [{"epoch": epoch + 1, "layer": name, **reading.figures} for name, reading in readings.items()]
        if self.summaries:
            self.summaries.layers(readings, self.model.trainable_weights, epoch + 1)

    def on_train_end(self, logs: Any = None) -> None:
        if self.summaries:
            self.summaries.close()

    def _loss(self, x: Any, y: Any) -> tf.Tensor:
        return self.model.compute_loss(x, y, self.model(x, training=False), training=False)
