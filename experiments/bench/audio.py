"""The audio prep on noise in DCASE's format (48 kHz, 24 bit, stereo), writing included and imports not."""

import shutil
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import librosa
import numpy as np
import soundfile

from .lines import Finding, Line
from .race import Contender, Options, Ready, on_every_core, race

RATE = 48_000
CLIPS = {10: 200, 1: 1000}  # By their seconds: DCASE's, and TAU 2022's.


def audio(options: Options) -> Iterator[Finding]:
    for seconds, usual in CLIPS.items():
        folder, count = options.scratch / str(seconds), options.scaled(usual, 10)
        source, clip = folder / "clips", folder / "clip.wav"
        for label in "01":
            (source / label).mkdir(parents=True)
        soundfile.write(clip, np.random.default_rng(0).normal(0, 0.05, (seconds * RATE, 2)), RATE, "PCM_24")
        for index in range(count):
            # Each has another first sample, since the prep keeps the copies of a sound in one split.
            with soundfile.SoundFile(shutil.copyfile(clip, source / str(index % 2) / f"{index}.wav"), "r+") as copy:
                copy.write([[index / count] * 2])
        sides = [
            Contender("actlib", partial(_ours, source, clip), {}),
            Contender("librosa on every core", partial(_librosa, source, clip)),
        ]
        ours, theirs = race(sides, options, 0.01)
        yield Line(f"Audio prep, {count} clips of {seconds} s", ours["prep"], theirs["prep"], 1.25)
        shutil.rmtree(folder)


def _ours(source: Path, clip: Path) -> Ready:
    import actlib.report.canvas  # noqa: F401
    from actlib.data_prep.audio.logmel import FrontEnd, LogMel
    from actlib.data_prep.audio.prep import prepare
    from actlib.data_prep.audio.sound import blocks

    def prep() -> None:
        shutil.rmtree(out := source.with_name("ours"), ignore_errors=True)
        prepare(source, out, FrontEnd())

    return Ready(
        {"prep": prep}, np.array(list(LogMel(FrontEnd(rate=RATE)).patches(blocks(clip, RATE)))), command="prep"
    )


def _librosa(source: Path, clip: Path) -> Ready:
    (out := source.with_name("theirs")).mkdir()
    return Ready(
        {"prep": on_every_core(partial(_write_patches, out), list(source.glob("*/*.wav")))},
        _patches(clip),
        command="prep",
    )


def _write_patches(out: Path, clip: Path) -> None:
    np.save(out / clip.stem, _patches(clip))


def _patches(clip: Path) -> np.ndarray:
    samples, rate = librosa.load(clip, sr=None)
    power = np.abs(librosa.stft(samples, n_fft=2048, win_length=1024, hop_length=256)) ** 2
    decibels = librosa.power_to_db(_mel_filters(rate) @ power, top_db=None)
    return np.array([decibels[:, start : start + 128] for start in range(0, decibels.shape[1] - 127, 128)])


@cache
def _mel_filters(rate: float) -> np.ndarray:
    return librosa.filters.mel(sr=rate, n_fft=2048, n_mels=128)
