"""Checks every clip before the long work starts, settles the front end, and finds the copies."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from actlib import hardware
from actlib.console import progress_bars, say
from actlib.data_prep.output import refuse_bad
from actlib.errors import UserError

from . import sound, spectrograms
from .clip import BadClip, Clip
from .logmel import FrontEnd, LogMel
from .spectrograms import BANDS, Slicer, is_spectrogram, wrong_bands

type Content = Callable[[Path], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Survey:
    front_end: LogMel | Slicer
    settings: dict[str, Any]
    frames: dict[str, float]
    """The length of each usable clip."""
    bad: dict[str, str]
    copies: list[list[str]]
    """Names of clips that hold the same sound."""
    resampled: int = 0


def survey(clips: list[Clip], front: FrontEnd, given: Collection[str], skip_bad: bool) -> Survey:
    """`given` names the settings of `front` that the user chose."""
    examples = {is_spectrogram(clip.path): clip.name for clip in clips}
    if len(examples) > 1:
        raise UserError(f"{examples[True]} is a spectrogram, but {examples[False]} is not. Keep to one kind.")
    if True in examples:
        return _survey_spectrograms(clips, front, given, skip_bad)
    return _survey_sounds(clips, front, skip_bad)


def _survey_sounds(clips: list[Clip], front: FrontEnd, skip_bad: bool) -> Survey:
    extents, bad = _try_each(sound.inspect, clips, "Checking")
    _refuse(bad, clips, skip_bad)
    rates = Counter(extent.rate for extent in extents.values())
    front = replace(front, rate=front.rate or max(rates, key=lambda rate: (rates[rate], rate)))
    resampled = len(extents) - rates[front.rate]
    say(f"{len(extents):,} clips at {front.rate:,} Hz" + (f", {resampled:,} of them resampled." if resampled else "."))
    frames = {name: extent.samples * front.rate / extent.rate / front.hop for name, extent in extents.items()}
    return Survey(LogMel(front), asdict(front), frames, bad, _copies(clips, extents, sound.content), resampled)


def _survey_spectrograms(clips: list[Clip], front: FrontEnd, given: Collection[str], skip_bad: bool) -> Survey:
    if stray := set(given) - {"bands", "frames"}:
        raise UserError(f"--{min(stray)} is for sound, but these clips are ready spectrograms. Leave it out.")
    shapes, bad = _try_each(spectrograms.inspect, clips, "Checking")
    if not shapes:
        _refuse(bad, clips, skip_bad)
    heights, widths = Counter(s.bands for s in shapes.values()), Counter(s.frames for s in shapes.values())
    bands = front.bands if "bands" in given else heights.most_common(1)[0][0]
    # Clips differ in length but never in bands, so a first axis that varies more than the second is time.
    is_transposed = len(widths) == 1 and heights.most_common(1)[0][1] < 0.8 * len(shapes)
    if is_transposed or bands not in BANDS or bands not in heights:
        name, shape = next(iter(shapes.items()))
        wanted = bands if "bands" in given else f"{BANDS[0]} to {BANDS[-1]:,}"
        raise UserError(
            f"{name} is {shape.bands:,} x {shape.frames:,}, but all spectrograms must be bands x frames, "
            f"with the same {wanted} bands. If time comes first, save them transposed."
        )
    bad |= {name: wrong_bands(s.bands, s.frames, bands) for name, s in shapes.items() if s.bands != bands}
    _refuse(bad, clips, skip_bad)
    shapes = {name: shape for name, shape in shapes.items() if name not in bad}
    say(f"{len(shapes):,} spectrograms of {bands} bands.")
    slicer, frames = Slicer(bands, front.frames), {name: float(shape.frames) for name, shape in shapes.items()}
    return Survey(slicer, asdict(slicer), frames, bad, _copies(clips, shapes, spectrograms.content))


def _refuse(bad: dict[str, str], clips: list[Clip], skip_bad: bool) -> None:
    refuse_bad(bad, "clips", skip_bad)
    if len(bad) == len(clips):
        raise UserError("None of the clips can be used.")


def _copies(clips: list[Clip], summaries: Mapping[str, tuple], content: Content) -> list[list[str]]:
    """Only clips whose summaries are equal are read whole."""
    counts = Counter(summaries.values())
    alike = [clip for clip in clips if clip.name in summaries and counts[summaries[clip.name]] > 1]
    names = defaultdict(list)
    for name, digest in _try_each(partial(_digest, content), alike, "Comparing")[0].items():
        if digest:
            names[summaries[name], digest].append(name)
    return [same for same in names.values() if len(same) > 1]


def _digest(content: Content, path: Path) -> str | None:
    """None for digital silence, which is alike in any two recordings and gives nothing away."""
    digest, extremes = hashlib.sha256(), set()
    for block in content(path):
        digest.update(block.tobytes())
        extremes |= {block.min(), block.max()}
    return digest.hexdigest() if len(extremes) > 1 else None


def _try_each[T](read: Callable[[Path], T], clips: list[Clip], title: str) -> tuple[dict[str, T], dict[str, str]]:
    """What `read` gives for each clip, and why it failed for the others."""

    def attempt(clip: Clip) -> T | BadClip:
        try:
            return read(clip.path)
        except BadClip as reason:
            return reason

    # Threads pay only where there is decoding to do. On WAV headers they just contend for the interpreter.
    is_wav = all(clip.path.suffix.lower() == ".wav" for clip in clips)
    found, bad = {}, {}
    with progress_bars() as bars, ThreadPoolExecutor(hardware.cores()) as pool:
        outcomes = map(attempt, clips) if is_wav else pool.map(attempt, clips)
        try:
            for clip, outcome in zip(bars.track(clips, description=title), outcomes, strict=True):
                if isinstance(outcome, BadClip):
                    bad[clip.name] = str(outcome)
                else:
                    found[clip.name] = outcome
        finally:
            pool.shutdown(cancel_futures=True)
    return found, bad
