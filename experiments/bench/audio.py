"""The audio prep on noise in DCASE's format (48 kHz, 24 bit, stereo), writing included and imports not."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from .race import Contender, Line, Options, Turns, race

RATE = 48_000
CLIPS = {10: 400, 1: 2000, 180: 10}  # By their seconds: DCASE's, TAU 2022's, and field recordings.


def audio(options: Options) -> Iterator[Line]:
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
            Contender("actlib", "float32", partial(_ours, source, clip)),
            Contender("librosa loop", "float32", partial(_plain, source, clip)),
        ]
        ours, plain = race(sides, options.repeats, 0.01)
        yield Line(f"Audio prep, {count} clips of {seconds} s", ours["prep"], plain["prep"], 3)
        shutil.rmtree(folder)


def _ours(source: Path, clip: Path) -> tuple[Any, Turns]:
    import actlib.report.canvas  # noqa: F401
    from actlib.data_prep.audio.logmel import FrontEnd, LogMel
    from actlib.data_prep.audio.prep import prepare
    from actlib.data_prep.audio.sound import blocks

    def prep() -> None:
        shutil.rmtree(out := source.with_name("ours"), ignore_errors=True)
        prepare(source, out, FrontEnd())

    return np.array(list(LogMel(FrontEnd(rate=RATE)).patches(blocks(clip, RATE)))), {"prep": prep}


def _plain(source: Path, clip: Path) -> tuple[Any, Turns]:
    import librosa
    import tensorflow as tf

    def patches(path: Path) -> list[np.ndarray]:
        samples, rate = librosa.load(path, sr=None)
        mel = librosa.feature.melspectrogram(
            y=samples, sr=rate, n_fft=2048, win_length=1024, hop_length=256, n_mels=128
        )
        decibels = librosa.power_to_db(mel, top_db=None)
        return [decibels[:, start : start + 128] for start in range(0, decibels.shape[1] - 127, 128)]

    def prep() -> None:
        with tf.io.TFRecordWriter(str(source.with_name("plain.tfrecord"))) as writer:
            for path in source.glob("*/*.wav"):
                for patch in patches(path):
                    example = tf.train.Example()
                    example.features.feature["patch"].bytes_list.value.append(patch.tobytes())
                    example.features.feature["label"].int64_list.value.append(int(path.parent.name))
                    writer.write(example.SerializeToString())

    return np.array(patches(clip)), {"prep": prep}
