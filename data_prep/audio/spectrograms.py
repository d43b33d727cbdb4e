"""Ready spectrograms: a .npy file a clip, bands x frames, whose values are used as they are."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .clip import LARGEST_VALUE, BadClip, first_bytes

SUFFIX = ".npy"
BANDS = range(8, 1025)  # As for the log-mel front end.
FRAMES_AT_ONCE = 4096


class Shape(NamedTuple):
    """Equal for two files of the same spectrogram, and for few others."""

    bands: int
    frames: int
    checksum: int


@dataclass(frozen=True)
class Slicer:
    """The front end of ready spectrograms, which only cuts them into patches."""

    bands: int
    frames: int

    def read(self, path: Path) -> Iterator[np.ndarray]:
        """The remainder is dropped. A clip shorter than a patch is padded with its lowest value, as its silence."""
        values = _load(path)
        if len(values) != self.bands:
            raise BadClip(wrong_bands(len(values), values.shape[1], self.bands))
        if (lacking := self.frames - values.shape[1]) > 0:
            values = np.pad(values, ((0, 0), (0, lacking)), constant_values=values.min())
        for start in range(0, values.shape[1] - self.frames + 1, self.frames):
            yield np.array(values[:, start : start + self.frames], np.float32)


def is_spectrogram(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def wrong_bands(bands: int, frames: int, wanted: int) -> str:
    hint = ". Save it transposed, as bands x frames" if frames == wanted else ""
    return f"it has {bands:,} bands, not {wanted}{hint}"


def inspect(path: Path) -> Shape:
    bands, frames = _load(path).shape
    checksum = 0
    for block in content(path):
        checksum = zlib.crc32(block.tobytes(), checksum)
    return Shape(bands, frames, checksum)


def content(path: Path) -> Iterator[np.ndarray]:
    values = _load(path)
    for start in range(0, values.shape[1], FRAMES_AT_ONCE):
        block = values[:, start : start + FRAMES_AT_ONCE]
        if not -LARGEST_VALUE < float(block.min()) <= float(block.max()) < LARGEST_VALUE:
            raise BadClip("it has values that are not finite, as the log of 0 is, or absurdly large")
        yield np.asarray(block, np.float32)


def _load(path: Path) -> np.ndarray:
    """Mapped and not read, so that memory stays bounded."""
    if first_bytes(path, len(np.lib.format.MAGIC_PREFIX)) != np.lib.format.MAGIC_PREFIX:
        raise BadClip("it is not an array that numpy.save wrote")
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception as error:  # NumPy's parser of headers raises errors of many types.
        raise BadClip(f"it is cut short, damaged, or holds Python objects ({error})") from error
    shape = values.shape
    if values.ndim == 3 and 1 in (shape[0], shape[2]):  # One channel, as torchaudio and Keras have it.
        values = values[0] if shape[0] == 1 else values[..., 0]
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiu":
        raise BadClip(f"it is {values.dtype} of shape {shape}, not real numbers of shape bands x frames")
    return values
