"""ZuCo's records: one recording is one subject's reading of one sentence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .records import Records

ELECTRODES = 105


@dataclass(frozen=True)
class Recording:
    eeg: np.ndarray
    """Fixated words x electrodes: each word's mean."""
    words: list[str]
    text: str
    subject: str = ""
    task: str = ""


def read_recordings(records: Records, split: str) -> list[Recording]:
    """A whole split. All of ZuCo's word means take about 200 MB."""
    import tensorflow as tf

    recordings = []
    with records.reading():
        for serialised in tf.data.TFRecordDataset(records.files(split)).as_numpy_iterator():
            features = tf.train.Example.FromString(serialised).features.feature
            texts = {name: [item.decode() for item in feature.bytes_list.value] for name, feature in features.items()}
            eeg = np.array(features["eeg"].float_list.value, np.float32).reshape(-1, ELECTRODES)
            recordings.append(Recording(eeg, texts["words"], *(texts[name][0] for name in ("text", "subject", "task"))))
    return recordings


def standardised(eeg: np.ndarray, most_words: int) -> np.ndarray:
    """The first words' vectors, each z-scored across its electrodes. A constant one becomes zeros."""
    wide = eeg[:most_words].astype(np.float64)
    return ((wide - wide.mean(1, keepdims=True)) / np.maximum(wide.std(1, keepdims=True), 1e-12)).astype(np.float32)


def padded(sequences: Sequence[np.ndarray], filler: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Arrays of different lengths as one batch, and the mask of its real entries."""
    lengths = np.array([len(sequence) for sequence in sequences])
    real = np.arange(lengths.max()) < lengths[:, None]
    batch = np.full(real.shape + sequences[0].shape[1:], filler, sequences[0].dtype)
    batch[real] = np.concatenate(sequences)
    return batch, real
