"""One ZuCo file as recordings: each fixated word's raw EEG, averaged per electrode."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from actlib.data.recordings import ELECTRODES, Recording

from .matlab import BadFile, Word, read_sentences

FILE_NAME = re.compile(r"results(?P<subject>[A-Z0-9]+)_(?P<task>SR|NR|TSR)\.mat", re.IGNORECASE)
MISPRINTS = {"emp11111ty": "empty", "film.1": "film."}


def mended(text: str) -> str:
    for misprint, meant in MISPRINTS.items():
        text = text.replace(misprint, meant)
    return " ".join(text.split())


def read_file(path: Path, subject: str = "", task: str = "") -> tuple[list[Recording], Counter[str]]:
    """The file's usable sentences, and counts of what was dropped, by reason."""
    recordings, dropped = [], Counter[str]()
    for sentence in read_sentences(path):
        if not sentence.words or not sentence.text.strip():
            dropped["missing sentences"] += 1
            continue
        means = [(word, _mean(word, dropped)) for word in sentence.words]
        if kept := [(mended(word.text), mean) for word, mean in means if mean is not None]:
            words, eeg = zip(*kept, strict=True)
            recordings.append(Recording(np.array(eeg, np.float32), list(words), mended(sentence.text), subject, task))
        else:
            dropped["sentences with no usable word"] += 1
    return recordings, dropped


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
        with np.errstate(all="ignore"):
            valid = np.isfinite(fixation.astype(np.float32, copy=False))
        sums += (fixation if valid.all() else np.where(valid, fixation, 0)).sum(1, np.float64)
        counts += fixation.shape[1] if valid.all() else valid.sum(1)
    if not counts.all():
        dropped["words with no valid sample at some electrode"] += 1
        return None
    return sums / counts
