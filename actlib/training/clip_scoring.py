"""Scores the CNN by clip. A clip's prediction is the mean of its patches' probabilities."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from actlib.metrics import Score, blocks_of

from .learner import CONSTANT_GUESS, Scores
from .program import Program


class ClipScoring:
    """A `Scoring` of splits that are `Patches`. `commonest` is the class with the most training clips."""

    def __init__(self, program: Program, classes: Sequence[str], commonest: int) -> None:
        self.classes, self.commonest = classes, commonest
        self.splits: Any = program.problem.splits
        self.batch_size = 4 * program.problem.batch_size  # Inference keeps no activations for a backward pass.
        self._predict = tf.function(lambda x: program.model(x), program.problem.signature[:1], autograph=False)

    def evaluate(self) -> dict[str, float]:
        labels, probabilities = self._clips("eva")
        losses = keras.losses.sparse_categorical_crossentropy(labels, probabilities)
        loss = float(np.mean(losses)) if np.isfinite(probabilities).all() else np.nan
        return {"loss": loss, "accuracy": float(np.mean(probabilities.argmax(-1) == labels))}

    def test(self) -> Scores:
        labels, probabilities = self._clips("test")
        guesses, blocks = probabilities.argmax(-1), blocks_of(self.splits["test"].groups)
        confusion = np.zeros((len(self.classes),) * 2, int)
        np.add.at(confusion, (labels, guesses), 1)

        def accuracy(guesses: np.ndarray, by_class: bool = False) -> Score:
            def of(kept: np.ndarray) -> float:
                right, kinds = (guesses == labels)[kept], labels[kept]
                shares = [right[kinds == kind].mean() for kind in np.unique(kinds)] if by_class else right
                return round(100 * float(np.mean(shares)), 4)

            return Score(of(blocks >= 0), [of(blocks != block) for block in np.unique(blocks) if blocks.any()])

        return Scores(
            {"test_accuracy": accuracy(guesses), "class_accuracy": accuracy(guesses, by_class=True)},
            {CONSTANT_GUESS: accuracy(np.full_like(labels, self.commonest))},
            {"classes": list(self.classes), "confusion": confusion.tolist()},
        )

    def _clips(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        feed, done = self.splits[split], 0
        sizes = np.bincount(feed.clips)
        labels, sums = np.zeros(len(sizes), int), np.zeros((len(sizes), len(self.classes)), np.float32)
        for x, y in feed.batches(self.batch_size):
            clips = feed.clips[done : (done := done + len(y))]
            labels[clips] = y
            np.add.at(sums, clips, self._predict(x).numpy())
        return labels, sums / sizes[:, None].astype(np.float32)
