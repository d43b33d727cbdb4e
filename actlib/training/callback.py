"""The diagnostics, for any `Model.fit`."""

import inspect
from collections.abc import Iterable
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
        data: `(x, y)` or `(x, y, sample_weight)`, whose first examples are measured; or batches of these, as a
            `tf.data.Dataset`, a `PyDataset` or a generator gives them, of which the first is measured.
        log_dir: where to write TensorBoard summaries, or None to write nothing.
        examples: how many examples of `(x, y)` to use.

    The figures are also in `table`, with a line for each epoch and layer. `skipped` gives the reason for each
    activation that has no figures.
    """

    def __init__(self, data: Any, log_dir: str | Path | None = "runs/diagnostics", examples: int = 256) -> None:
        super().__init__()
        if examples < 1:
            raise UserError(f"Diagnostics needs at least one example, not examples={examples}.")
        self.batch = _first_batch(data, examples)
        self.skipped: dict[str, str] = {}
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
        readings = self.probe(*self._fitting_batch())
        self.skipped = self.probe.skipped
        self.lines += [{"epoch": epoch + 1, "layer": name, **reading.figures} for name, reading in readings.items()]
        if self.summaries:
            self.summaries.layers(readings, self.model.trainable_weights, epoch + 1)

    def on_train_end(self, logs: Any = None) -> None:
        if self.summaries:
            self.summaries.close()

    def _fitting_batch(self) -> Any:
        """A model with a fixed batch size, as a stateful one has, takes no more examples than that."""
        inputs = getattr(self.model, "inputs", None)
        size = inputs[0].shape[0] if inputs else None
        return tf.nest.map_structure(lambda part: part[:size], self.batch) if size else self.batch

    def _loss(self, x: Any, y: Any, sample_weight: Any = None) -> tf.Tensor | None:
        outputs = self.model(x, training=False)
        has_own_loss = type(self.model).compute_loss is not keras.Model.compute_loss
        if self.model.loss is None and not self.model.losses and not has_own_loss:
            return None  # A `train_step` of the user's works it out, where we cannot reach.
        # Keras still accepts a `compute_loss` that was written before it had this argument.
        mode = {"training": False} if "training" in inspect.signature(self.model.compute_loss).parameters else {}
        return self.model.compute_loss(x, y, outputs, sample_weight, **mode)


def _first_batch(data: Any, examples: int) -> tuple[Any, ...]:
    batch: Any
    count = None
    if isinstance(data, tuple | list):
        batch, count = data, examples
    elif isinstance(data, keras.utils.PyDataset):
        batch = data[0]
    else:
        batch = next(iter(data), None) if isinstance(data, Iterable) else None
    if not isinstance(batch, tuple | list) or len(batch) not in (2, 3) or batch[1] is None:
        raise UserError(
            "Diagnostics needs inputs and targets: (x, y), or a Dataset, PyDataset or generator of such batches."
        )

    def first_examples(part: Any) -> Any:
        part = part[:count] if count else part
        return part if tf.is_tensor(part) else tf.constant(np.asarray(part))

    return tuple(tf.nest.map_structure(first_examples, part) for part in batch if part is not None)
