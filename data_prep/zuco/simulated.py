"""The positive control: made-up EEG in which the words really are present."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np

from actlib.data.recordings import ELECTRODES, Recording
from actlib.storage import fingerprint

SUBJECT_OFFSET = 0.3  # Its deviation, where the signal's is 1.
TASK = "simulated"


def simulate(texts: Sequence[str], subjects: int, noise: float) -> Iterator[Recording]:
    """Every subject's reading of every text: each word's own fixed vector, plus the subject's offset, plus noise."""
    for subject, text in product(range(subjects), texts):
        yield _recording(text, subject, noise)


def scrambled(training: Sequence[str], count: int, subjects: int, noise: float) -> Iterator[Recording]:
    """More training sentences, of the training sentences' words in random order.

    A decoder can learn a few hundred sentences by heart, and then has no need to read the signal. These it cannot.
    """
    random, words = np.random.default_rng(0), [word for text in training for word in text.split()]
    for index in range(count):
        length = len(training[index % len(training)].split())
        yield _recording(" ".join(words[k] for k in random.integers(len(words), size=length)), index % subjects, noise)


def made_up_sentences(count: int) -> list[str]:
    """Sentences from a small grammar, for a quick check that needs no file."""
    choices = [
        ["The", "A", "One", "That"],
        ["old", "young", "quiet", "famous", "tired", "clever"],
        ["pilot", "judge", "baker", "singer", "farmer", "doctor", "sailor", "poet"],
        ["painted", "sold", "found", "mended", "lost", "admired", "borrowed", "hid"],
        ["two", "three", "some", "many", "several"],
        ["boats", "clocks", "maps", "chairs", "letters", "lamps", "drums", "kites"],
        ["today.", "again.", "twice.", "outside.", "alone.", "yesterday."],
    ]
    random = np.random.default_rng(0)
    return [" ".join(random.choice(words) for words in choices) for _ in range(count)]


def _recording(text: str, subject: int, noise: float) -> Recording:
    words = text.split()
    eeg = np.array([_vector(word) for word in words]) + SUBJECT_OFFSET * _vector(subject)
    eeg += noise * _random(text, subject).normal(size=eeg.shape)
    return Recording(eeg.astype(np.float32), words, text, f"S{subject + 1:02d}", TASK)


@cache
def _vector(key: str | int) -> np.ndarray:
    return _random(key).normal(size=ELECTRODES)


def _random(*key: str | int) -> np.random.Generator:
    return np.random.default_rng(int(fingerprint(key), 16))
