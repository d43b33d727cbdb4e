"""EEG to text: the encoder under test, feeding BART."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from actlib.data.recordings import ELECTRODES, padded
from actlib.errors import UserError
from actlib.storage import atomic_write

from .attention import Packing
from .bart import Bart, Pair
from .bart_source import save_description
from .beam_search import BeamSearch
from .eeg_encoder import EegEncoder

WEIGHTS = "best.npz"
INPUTS = [tf.TensorSpec([None, None, ELECTRODES]), tf.TensorSpec([None, None], tf.bool)]
LABELS = tf.TensorSpec([None, None], tf.int32)


class EegDecoder:
    def __init__(self, encoder: EegEncoder, bart: Bart, search: BeamSearch, decoded_at_once: int) -> None:
        self.encoder, self.bart, self.search, self.decoded_at_once = encoder, bart, search, decoded_at_once
        self._remember = tf.function(self._memory, INPUTS, autograph=False)

    def losses(self, eeg: tf.Tensor, real: tf.Tensor, labels: tf.Tensor, training: bool = False) -> tf.Tensor:
        """BART's loss at each real token."""
        words = Packing(real)
        memory = self.bart.encode(self.encoder(eeg, real, training=training), words, training)
        return self.bart.losses(memory, words, labels, training)

    def decode(self, eeg: Sequence[np.ndarray]) -> list[str]:
        """A sentence for each [words, electrodes] array. It is given no reference, so it cannot be teacher-forced."""
        order = np.argsort([len(words) for words in eeg], kind="stable")  # Like lengths end at about the same time.
        texts: dict[int, str] = {}
        for start in range(0, len(order), self.decoded_at_once):
            chosen = order[start : start + self.decoded_at_once]
            batch, real = padded([eeg[index] for index in chosen])
            tokens = self.search(self._remember(batch, real), tf.constant(real))
            texts.update(zip(chosen, map(self.bart.text, tokens), strict=True))
        return [texts[index] for index in range(len(eeg))]

    def save(self, folder: Path) -> None:
        save_description(self.bart.source, folder)
        with atomic_write(folder / WEIGHTS) as draft:
            np.savez(draft, **{name: tf.convert_to_tensor(weight) for name, weight in self._weights().items()})

    def load_weights(self, folder: Path) -> None:
        try:
            with np.load(folder / WEIGHTS) as saved:
                for name, weight in self._weights().items():
                    weight.assign(saved[name])
        except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(f"{folder / WEIGHTS} is damaged, or belongs to another model ({error}).") from error

    def _memory(self, eeg: tf.Tensor, real: tf.Tensor) -> list[Pair]:
        words = Packing(real)
        return self.bart.memory_pairs(self.bart.encode(self.encoder(eeg, real, training=False), words), words)

    def _weights(self) -> dict[str, Any]:
        # Keras 2 starts each name with that of the model, which it numbers.
        bart = {"bart/" + w.name.split("/", 1)[-1].removesuffix(":0"): w for w in self.bart.model.weights}
        return {weight.path: weight for weight in self.encoder.weights} | bart
