"""The front end: librosa's log-mel spectrogram, cut into patches, in bounded memory."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from actlib.errors import UserError
from actlib.settings import Settings, within

from . import sound

FLOOR = 1e-10  # Power, so -100 dB.
BANDS_AT_ONCE = 16


@dataclass(frozen=True, kw_only=True)
class FrontEnd(Settings):
    """Table IV. A rate of 0 stands for the commonest among the clips."""

    rate: int = within(0, 0, 768_000)
    fft: int = within(2048, 16, 65_536)
    window: int = within(1024, 16, 65_536)
    hop: int = within(256, 1, 65_536)
    bands: int = within(128, 8, 1024)  # The CNN halves both sides three times.
    frames: int = within(128, 8, 4096)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window > self.fft:
            raise UserError(f"The window ({self.window}) cannot be longer than the FFT ({self.fft}). Raise --fft.")


class LogMel:
    def __init__(self, front: FrontEnd) -> None:
        import librosa.filters

        self.front = front
        self.window = librosa.filters.get_window("hann", front.window).astype(np.float32)
        with warnings.catch_warnings(action="ignore"):
            bank = librosa.filters.mel(sr=front.rate, n_fft=front.fft, n_mels=front.bands)
        if empty := int(np.sum(~bank.any(axis=1))):
            raise UserError(
                f"At {front.rate:,} Hz, {empty} of the {front.bands} mel bands fall between the FFT's bins and would "
                "be empty. Resample with a lower --rate, such as 48000, or use a longer --fft or fewer --bands."
            )
        # The bank is almost all zeros, so each few bands are multiplied with just the bins that they cover.
        self.strips = []
        for start in range(0, front.bands, BANDS_AT_ONCE):
            strip = bank[start : start + BANDS_AT_ONCE]
            low, high = np.flatnonzero(strip.any(axis=0))[[0, -1]]
            self.strips.append((slice(low, high + 1), np.ascontiguousarray(strip[:, low : high + 1])))

    def read(self, path: Path) -> Iterator[np.ndarray]:
        return self.patches(sound.blocks(path, self.front.rate))

    def patches(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Bands x frames, in dB. The remainder is dropped; a clip shorter than a patch is padded with silence."""
        fft, window, hop, frames = self.front.fft, self.front.window, self.front.hop, self.front.frames
        span, stride = (frames - 1) * hop + window, frames * hop
        # librosa centres frames on their sample and the window in the frame. Where in the frame the window stands
        # changes only the phase, so just its samples are taken.
        lead = fft // 2 - (fft - window) // 2
        held, padded = np.zeros(lead, np.float32), np.zeros((frames, fft), np.float32)
        samples = made = 0
        for block in blocks:
            held, samples = np.concatenate([held, block]), samples + len(block)
            while len(held) >= max(span, stride + lead):
                yield self._patch(held[:span], padded)
                held, made = held[stride:], made + 1
        for _ in range(made, max(1, (1 + (samples - fft % 2) // hop) // frames)):
            yield self._patch(np.pad(held, (0, span))[:span], padded)
            held = held[stride:]

    def _patch(self, samples: np.ndarray, padded: np.ndarray) -> np.ndarray:
        window = self.front.window
        np.multiply(sliding_window_view(samples, window)[:: self.front.hop], self.window, out=padded[:, :window])
        parts = scipy.fft.rfft(padded).view(np.float32)
        np.square(parts, out=parts)
        power = parts[:, ::2] + parts[:, 1::2]
        mel = np.concatenate([strip @ power[:, bins].T for bins, strip in self.strips])
        return 10 * np.log10(np.maximum(mel, FLOOR))
