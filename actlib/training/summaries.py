"""What a run shows in TensorBoard."""

import html
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorboard.compat.proto import summary_pb2
from tensorboard.plugins.histogram.summary_v2 import histogram_pb
from tensorboard.plugins.hparams.api import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb

from .diagnostics import SAMPLE, Reading

MOST_COEFFICIENTS = 8


class Summaries:
    """Builds summaries from NumPy values, which costs a fraction of `tf.summary`'s eager operations."""

    def __init__(self, folder: Path) -> None:
        self.writer = tf.summary.create_file_writer(str(folder))

    def settings(self, values: Mapping[str, Any], run: str) -> None:
        plain = {key: v if isinstance(v, bool | int | float) else str(v) for key, v in values.items()}
        self._write([hparams_pb(plain, trial_id=run)], 0)

    def figures(self, values: Mapping[str, float], epoch: int) -> None:
        """`eva_loss` becomes `loss/eva`, so that the splits' charts stand side by side."""
        tags = {}
        for key, value in values.items():
            split, _, name = key.partition("_")
            tags[f"{name}/{split}" if split in ("train", "eva", "test") else key] = value
        self._write([_scalars(tags)], epoch)

    def layers(self, readings: Mapping[str, Reading], weights: Iterable[Any], epoch: int) -> None:
        summaries = []
        for name, reading in readings.items():
            summaries.append(_scalars({f"{figure}/{name}": value for figure, value in reading.figures.items()}))
            summaries.append(_histogram(f"outputs/{name}", reading.outputs))
            if len(reading.theta) <= MOST_COEFFICIENTS:
                summaries.append(_scalars({f"theta/{name}/{k}": value for k, value in enumerate(reading.theta)}))
        for weight in weights:
            values = np.asarray(tf.convert_to_tensor(weight)).ravel()
            if values.size > SAMPLE:
                values = values[np.random.default_rng(0).integers(values.size, size=SAMPLE)]
            summaries.append(_histogram(f"weights/{weight.path}", values))
        self._write(summaries, epoch)

    def samples(self, pairs: list[tuple[str, str]], epoch: int) -> None:
        if pairs:
            # TensorBoard renders Markdown, but not inside a block of HTML.
            lines = "\n".join(f"reference:  {reference}\nprediction: {prediction}\n" for reference, prediction in pairs)
            self._write([text_pb("decodings", f"<pre>{html.escape(lines)}</pre>")], epoch)

    def close(self) -> None:
        self.writer.close()

    def _write(self, summaries: list[summary_pb2.Summary], step: int) -> None:
        # Serialised protocol buffers merge by concatenation.
        merged = b"".join(summary.SerializeToString() for summary in summaries)
        with self.writer.as_default():
            tf.summary.experimental.write_raw_pb(merged, step)
        self.writer.flush()


def _scalars(values: Mapping[str, float]) -> summary_pb2.Summary:
    return summary_pb2.Summary(value=[{"tag": tag, "simple_value": value} for tag, value in values.items()])


def _histogram(tag: str, values: np.ndarray) -> summary_pb2.Summary:
    values = values.astype(np.float64)
    return histogram_pb(tag, values[np.isfinite(values)])
