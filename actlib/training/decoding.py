"""The EEG decoder's learner: first the encoder alone, then with BART."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.data.recordings import padded
from actlib.metrics import Score
from actlib.models.eeg_decoder import INPUTS, LABELS, EegDecoder
from actlib.sheets import sheet_text
from actlib.storage import write_text
from actlib.text_marks import text_marks
from actlib.text_scores import bleu_scores, shuffled, text_scores

from .diagnostics import Probe, Reading
from .learner import Learner, Line, Scores
from .steps import SECONDS_A_CALL
from .update import compiled_update

SAMPLES = 4
PROBED = 16


@dataclass(frozen=True)
class Sentences:
    """A split, ready for the model."""

    eeg: list[np.ndarray]
    texts: list[str]
    tokens: list[np.ndarray]

    def batch(self, chosen: Sequence[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return *padded([self.eeg[k] for k in chosen]), padded([self.tokens[k] for k in chosen], -1)[0]

    def batches(self, order: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return (self.batch(order[start : start + size]) for start in range(0, len(order), size))


class Decoding(Learner):
    criterion, higher_is_better = "eva_loss", False

    def __init__(
        self,
        model: EegDecoder,
        splits: Mapping[str, Sentences],
        optimizer: Callable[[], keras.Optimizer],
        stages: Sequence[int],
        batch_size: int,
        seed: int,
        skipped_token: int | None = None,
    ) -> None:
        self.model, self.splits, self.new_optimizer = model, splits, optimizer
        self.stages, self.batch_size, self.seed, self.skipped_token = stages, batch_size, seed, skipped_token
        self.steps = math.ceil(len(splits["train"].texts) / batch_size)
        self.size = sum(math.prod(weight.shape) for weight in model.encoder.trainable_weights)
        self.train_losses: list[tf.Tensor] = []
        self._losses = tf.function(model.losses, [*INPUTS, LABELS], autograph=False)
        self._probe = Probe(model.encoder, lambda *batch: tf.reduce_mean(model.losses(*batch)))

    def begin(self, stage: int, history: Sequence[Line] = ()) -> bool:
        encoder, bart, optimizer = self.model.encoder, self.model.bart, self.new_optimizer()
        self.weights: list[Any] = [*encoder.trainable_weights, *(bart.model.trainable_weights if stage else [])]
        self._update = compiled_update(optimizer, self.weights)
        self._step = tf.function(self._train_step, [*INPUTS, LABELS], autograph=False)
        # While BART is frozen, a checkpoint does without it.
        self.state = [*self.weights, *encoder.non_trainable_variables, bart.seeds.state, *optimizer.variables]
        return True

    def train(self, epoch: int) -> Iterator[tuple[int, float]]:
        train, self.train_losses = self.splits["train"], []
        order, asked = np.random.default_rng([self.seed, epoch]).permutation(len(train.texts)), 0.0
        for step, batch in enumerate(train.batches(order, self.batch_size), 1):
            self.train_losses.append(self._step(*batch))
            if step == self.steps or time.monotonic() - asked > SECONDS_A_CALL:  # Asking waits for the device.
                yield step, float(self.train_losses[-1])
                asked = time.monotonic()

    def _train_step(self, eeg: tf.Tensor, real: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(self.model.losses(eeg, real, labels, training=True))
        self._update(tape.gradient(loss, self.weights))
        return loss

    def evaluate(self) -> dict[str, float]:
        eva = self.splits["eva"]
        losses = np.concatenate(
            [self._losses(*batch) for batch in eva.batches(np.arange(len(eva.texts)), self.batch_size)]
        )
        # Training never shows the token of an unknown word, so its loss only grows, and would pick too early an epoch.
        counted = losses[np.concatenate(eva.tokens) != self.skipped_token]
        return {"train_loss": float(np.mean(self.train_losses)), "eva_loss": float(np.mean(counted))}

    def probe(self) -> dict[str, Reading]:
        return self._probe(*self.splits["eva"].batch(self._spaced(PROBED)))

    def samples(self) -> list[tuple[str, str]]:
        eva, chosen = self.splits["eva"], self._spaced(SAMPLES)
        return list(zip([eva.texts[k] for k in chosen], self.model.decode([eva.eeg[k] for k in chosen]), strict=True))

    def finish(self, folder: Path) -> Scores:
        self.model.save(folder)
        test = self.splits["test"]
        pairs = self.model.decode(test.eeg), test.texts
        write_text(folder / "predictions.csv", sheet_text(["prediction", "reference"], zip(*pairs, strict=True)))
        metrics = {name: Score(value) for name, value in text_scores(*pairs).items()} | bleu_scores(*pairs)
        metrics["shuffled_bleu1"] = floor = bleu_scores(shuffled(*pairs), test.texts)["bleu1"]
        references = len(set(test.texts))
        marks = text_marks(metrics["distinct"].value, references)
        return Scores(metrics, {"shuffled inputs": floor}, {"references": references}, marks)

    def _spaced(self, count: int) -> np.ndarray:
        return np.unique(np.linspace(0, len(self.splits["eva"].texts) - 1, count).astype(int))
