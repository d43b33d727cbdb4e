"""One ZuCo file as recordings: each fixated word's raw EEG, averaged per electrode."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actlib.data.recordings import ELECTRODES, Recording

from .matlab import BadFile, Word, read_sentences

LARGEST_SAMPLE = np.finfo(np.float32).max
MISPRINTS = {"emp11111ty": "empty", "film.1": "film."}


class Reading(NamedTuple):
    recordings: list[Recording]
    dropped: Counter[str]
    """Counts by reason."""


def mended(text: str) -> str:
    for misprint, meant in MISPRINTS.items():
        text = text.replace(misprint, meant)
    return " ".join(text.split())


def read_file(path: Path) -> Reading:
    recordings, dropped = [], Counter[str]()
    for sentence in read_sentences(path):
        if not sentence.words or not sentence.text.strip():
            dropped["missing sentences"] += 1
            continue
        means = [(word, _mean(word, dropped)) for word in sentence.words]
        if kept := [(mended(word.text), mean) for word, mean in means if mean is not None]:
            words, eeg = zip(*kept, strict=True)
            recordings.append(Recording(np.array(eeg, np.float32), list(words), mended(sentence.text)))
        else:
            dropped["sentences with no usable word"] += 1
    return Reading(recordings, dropped)


def _mean(word: Word, dropped: Counter[str]) -> np.ndarray | None:
    if not word.fixations:
        dropped["words without rawEEG" if word.fixations is None else "unfixated words"] += 1
        return None
    sums, counts = np.zeros(ELECTRODES), np.zeros(ELECTRODES)
    for fixation in word.fixations:
        if fixation.size <= 1:  # A lone NaN.
            dropped["rejected fixations"] += 1
            continue
        if fixation.ndim != 2 or len(fixation) != ELECTRODES or fixation.dtype.kind not in "fiu":
            raise BadFile(
                f"a fixation on {word.text!r} is {fixation.dtype} {fixation.shape}, not {ELECTRODES} x samples"
            )
        # Samples past float32's range count as not finite, since the records could not hold their mean.
        if fixation.min() >= -LARGEST_SAMPLE and fixation.max() <= LARGEST_SAMPLE:
            sums += fixation.sum(1, np.float64)
            counts += fixation.shape[1]
        else:
            valid = np.abs(fixation) <= LARGEST_SAMPLE
            sums += np.where(valid, fixation, 0).sum(1, np.float64)
            counts += valid.sum(1)
    if not counts.all():
        dropped["words with no valid sample at some electrode"] += 1
        return None
    return sums / counts
