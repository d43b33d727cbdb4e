"""Reads audio files in blocks, as mono float32."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from . import ogg
from .clip import CUT_SHORT, LARGEST_VALUE, BadClip, first_bytes

BLOCK = 1 << 16
OPENING = 256  # Samples.
LONGEST_HOURS = 24
RATES = range(1000, 768_001)

# libsndfile is the faster reader of these, whose length it knows without decoding.
UNCOMPRESSED = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b".snd", b"caff")
# libsndfile reads what there is of a cut file, and only notes it in its log.
CUT = re.compile(r"^\s*(?:data|SSND|Data Size|riff|Riff size) +: (\d+) \(should be (\d+)\)", re.MULTILINE)
UNKNOWN_LENGTHS = range(0x7F000000, 1 << 32)  # What a recorder writes when it streams.


class Extent(NamedTuple):
    """Equal for two files of the same sound, and for few others."""

    rate: int
    samples: int
    opening: int
    """A checksum of the first samples."""


def inspect(path: Path) -> Extent:
    """Check a file. It is decoded whole unless it holds plain integers, of which none can be wrong."""
    with _with_libsndfile(path) as sound:
        if sound is not None and _has_integers(sound):
            _check_limits(sound.samplerate, sound.frames)
            opening = _mono(sound.read(OPENING, "float32", always_2d=True))
            return Extent(sound.samplerate, sound.frames, zlib.crc32(opening.tobytes()))
    extent = None
    for rate, block in _read(path):
        extent = extent or Extent(rate, 0, zlib.crc32(block[:OPENING].tobytes()))
        extent = extent._replace(samples=extent.samples + len(block) * extent.rate // rate)
        _check_limits(rate, extent.samples)
    if not extent:
        raise BadClip("it has no samples")
    return extent


def content(path: Path) -> Iterator[np.ndarray]:
    """The channels' mean, at the file's own rate."""
    return (block for _, block in _read(path))


def blocks(path: Path, rate: int) -> Iterator[np.ndarray]:
    """The channels' mean at the given rate, resampled as librosa does it."""
    for own_rate, stretch in groupby(_read(path), itemgetter(0)):
        samples = (block for _, block in stretch)
        if own_rate == rate:
            yield from samples
        else:
            resampler = soxr.ResampleStream(own_rate, rate, 1, quality="HQ")
            yield from map(resampler.resample_chunk, samples)
            yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _read(path: Path) -> Iterator[tuple[int, np.ndarray]]:
    with _with_libsndfile(path) as sound:
        if sound is not None:
            _check_limits(sound.samplerate, sound.frames)
            has_integers = _has_integers(sound)
            while len(block := sound.read(BLOCK, "float32", always_2d=True)):
                yield sound.samplerate, _mono(block if has_integers else _checked(block))
        else:
            from .decoding import decode  # Loading FFmpeg takes longer than a small prep of WAV files.

            yield from ((rate, _mono(_checked(block))) for rate, block in decode(path, BLOCK))


def _has_integers(sound: soundfile.SoundFile) -> bool:
    return sound.subtype.startswith("PCM")


def _checked(block: np.ndarray) -> np.ndarray:
    if not -LARGEST_VALUE < block.min() <= block.max() < LARGEST_VALUE:
        raise BadClip("it has samples that are not finite, or absurdly large")
    return block


def _mono(block: np.ndarray) -> np.ndarray:
    channels = block.shape[1]
    return block @ np.full(channels, 1 / channels, np.float32) if channels > 1 else block[:, 0]


def _check_limits(rate: int, samples: int) -> None:
    if rate not in RATES:
        raise BadClip(f"its rate of {rate:,} Hz is outside {RATES[0]:,} to {RATES[-1]:,}")
    if samples > LONGEST_HOURS * 3600 * rate:
        raise BadClip(f"it is over the limit of {LONGEST_HOURS} hours")


@contextmanager
def _with_libsndfile(path: Path) -> Iterator[soundfile.SoundFile | None]:
    """The file as libsndfile opens it, or None if it is one for FFmpeg."""
    start, sound = first_bytes(path, 4), None
    # libsndfile reads only the first stream of an Ogg file, but FFmpeg can drop the last few samples of each.
    if start in UNCOMPRESSED or (start == ogg.MAGIC and ogg.count_streams(path) == 1):
        with suppress(soundfile.LibsndfileError):
            sound = soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path)
    if sound is None:
        yield None
        return
    try:
        with sound:
            if _is_cut(sound.extra_info):
                raise BadClip(CUT_SHORT)
            # A recorder that was stopped leaves a length of 0, and a WAV file can hold an MP3 stream.
            yield sound if sound.frames and not sound.subtype.startswith("MPEG") else None
    except soundfile.LibsndfileError as error:
        raise BadClip(f"it is damaged ({error.error_string.rstrip('.')})") from error


def _is_cut(log: str) -> bool:
    lengths = [(int(promised), int(found)) for promised, found in CUT.findall(log)]
    return any(found < promised and promised not in UNKNOWN_LENGTHS for promised, found in lengths)
