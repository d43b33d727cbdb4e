"""Reads audio files in blocks, as mono float32."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

BLOCK = 1 << 16
LONGEST_HOURS = 24
RATES = range(1000, 768_001)
LOUDEST = 1e12  # Far beyond any recording, but low enough for the power spectrum to fit float32.

# libsndfile reads what there is of a cut WAV or AIFF file, and only notes it in its log.
CUT = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
UNKNOWN_LENGTH = 0x7FFF0000  # From here up: the length that a recorder writes when it streams.


class BadClip(Exception):
    """Why a file cannot be used."""


class Extent(NamedTuple):
    rate: int
    samples: int


def inspect(path: Path) -> Extent:
    """A file's rate and length, after the checks that need no full decoding."""
    with _opened(path) as sound:
        if not sound.frames:
            raise BadClip("it has no samples")
        if (cut := CUT.search(sound.extra_info)) and int(cut[2]) < int(cut[1]) < UNKNOWN_LENGTH:
            raise BadClip("it is cut short")
        if sound.format == "OGG" and "lacks an end-of-stream bit" in sound.extra_info:
            raise BadClip("it is cut short")
        if sound.samplerate not in RATES:
            raise BadClip(f"its rate of {sound.samplerate:,} Hz is outside {RATES[0]:,} to {RATES[-1]:,}")
        if sound.frames > LONGEST_HOURS * 3600 * sound.samplerate:
            raise BadClip(f"it claims to be over the limit of {LONGEST_HOURS} hours, or is cut short")
        if sound.format == "FLAC":
            sound.seek(-1, soundfile.SEEK_END)  # Fails if the file is cut.
        if sound.subtype in ("FLOAT", "DOUBLE"):
            for _ in _mono(sound):
                pass
        return Extent(sound.samplerate, sound.frames)


def blocks(path: Path, rate: int) -> Iterator[np.ndarray]:
    """The channels' mean at the given rate, resampled as librosa does it."""
    with _opened(path) as sound:
        if sound.samplerate == rate:
            yield from _mono(sound)
            return
        resampler = soxr.ResampleStream(sound.samplerate, rate, 1, quality="HQ")
        yield from map(resampler.resample_chunk, _mono(sound))
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _mono(sound: soundfile.SoundFile) -> Iterator[np.ndarray]:
    weights = np.full(sound.channels, 1 / sound.channels, np.float32)
    while len(block := sound.read(BLOCK, "float32", always_2d=True)):
        if not -LOUDEST < block.min() <= block.max() < LOUDEST:
            raise BadClip("it has samples that are not finite, or absurdly large")
        yield block @ weights if sound.channels > 1 else block[:, 0]


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        if not path.is_file():
            raise BadClip("it is missing")
        if not path.stat().st_size:
            raise BadClip("it is empty")
        with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise BadClip(f"it is corrupt, or not WAV, FLAC, Ogg or MP3 ({error.error_string.rstrip('.')})") from error
    except OSError as error:
        raise BadClip(error.strerror) from error
