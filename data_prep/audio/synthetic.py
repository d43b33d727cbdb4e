"""A few classes of synthesised sound, for trying the audio pipeline with no download."""

from pathlib import Path

import numpy as np
import soundfile
from filelock import FileLock

from actlib.storage import atomic_write

from .logmel import FrontEnd
from .prep import prepare

RATE = 16_000
CLIPS_PER_CLASS = 30
NOTE = "The audio is synthesised, and cut into patches of 64 x 64: these scores say nothing about real recordings."


def prepare_synthetic(folder: Path) -> Path:
    """Write the clips into the folder, send them through the real prep, and return its output."""
    source, out = folder / "synthesised sound", folder / "patches"
    source.mkdir(parents=True, exist_ok=True)
    random, time = np.random.default_rng(0), np.arange(int(1.1 * RATE)) / RATE
    with FileLock(folder / ".lock"):
        for index in range(CLIPS_PER_CLASS):
            pitch, pace = random.uniform(200, 900), random.uniform(3, 8)
            sounds = {
                "chord": sum(np.sin(2 * np.pi * pitch * k * time) / k for k in range(1, 6)),
                "siren": np.sin(2 * np.pi * 3 * pitch * time + pitch / pace * np.sin(2 * np.pi * pace * time)),
                "knocks": random.normal(size=len(time)) * np.exp(-25 * (pace * time % 1)),
                "hiss": random.normal(0, 0.3, len(time)),
            }
            for label, sound in sounds.items():
                samples = random.uniform(0.05, 0.2) * sound + random.normal(0, 0.002, len(time))
                if not (path := source / label / f"{index:02d}.wav").exists():
                    path.parent.mkdir(exist_ok=True)
                    with atomic_write(path) as draft:
                        soundfile.write(draft, samples, RATE)
    prepare(source, out, FrontEnd(bands=64, frames=64), notes=[NOTE])
    return out
