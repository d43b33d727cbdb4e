"""Every ordinary file is read to its end, and a cut one is known as such."""

import os

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from actlib.data_prep.audio.clip import BadClip
from actlib.data_prep.audio.sound import blocks, inspect
from actlib.data_prep.audio.sources import list_clips
from tests.data_prep.audio_files import RATE, noise, save

# Loud at first, so that a length guessed from the first frames of a variable bit rate is far too short.
TONE = (0.4 * np.sin(np.arange(60_000) / 10)).astype("float32")
SOUND = np.concatenate([noise(4000), TONE])


def encode(path, codec, samples=SOUND, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def edited(path, edit):
    path.write_bytes(edit(path.read_bytes()))
    return path


def flac_claiming(path, samples):
    """STREAMINFO has the count of samples in the 36 bits that end at byte 26."""
    return edited(save(path, SOUND), lambda data: data[:22] + samples.to_bytes(4) + data[26:])


def mp3_without_its_header(path):
    save(path, SOUND, bitrate_mode="VARIABLE", compression_level=0.3)
    with av.open(str(path)) as container:
        first_sound = next(container.demux()).pos
    return edited(path, lambda data: data[first_sound:])


def halves_joined(path):
    halves = [save(path, half).read_bytes() for half in np.split(SOUND, 2)]
    return edited(path, lambda _: b"".join(halves))


def titled_in_latin_1(path):
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        file.title = "Cafe street"
        file.write(SOUND)
    assert b"Cafe street" in path.read_bytes()
    return edited(path, lambda data: data.replace(b"Cafe street", "Café street".encode("latin-1")))


WRITERS = {
    "plain.flac": lambda path: save(path, SOUND),
    "no length.flac": lambda path: flac_claiming(path, 0),
    "too short a length.flac": lambda path: flac_claiming(path, 5000),
    "too long a length.flac": lambda path: flac_claiming(path, 500_000),
    "latin-1 title.flac": titled_in_latin_1,
    "plain.mp3": lambda path: save(path, SOUND),
    "no length.mp3": mp3_without_its_header,
    "tagged.mp3": lambda path: edited(save(path, SOUND), lambda data: data + b"TAG" + bytes(125)),
    "joined.mp3": halves_joined,
    "plain.ogg": lambda path: save(path, SOUND),
    "joined.ogg": halves_joined,
    "plain.opus": lambda path: encode(path, "libopus"),
    "plain.webm": lambda path: encode(path, "libopus"),
    "index last.m4a": lambda path: encode(path, "aac"),
    "index first.mp4": lambda path: encode(path, "aac", movflags="faststart"),
    "lossless.m4a": lambda path: encode(path, "alac"),
    "plain.aac": lambda path: encode(path, "aac"),
    "float.aifc": lambda path: save(path, SOUND, format="AIFF", subtype="FLOAT"),
    "plain.sph": lambda path: save(path, SOUND, format="NIST"),
    **{f"plain.{suffix}": lambda path: save(path, SOUND) for suffix in ("wav", "w64", "rf64", "au", "caf")},
}
formats = pytest.mark.parametrize("name", WRITERS)


@formats
def test_a_file_is_found_and_read_to_its_end_on_one_scale(tmp_path, name):
    (tmp_path / "tone").mkdir()
    WRITERS[name](tmp_path / "tone" / name)
    (clip,) = list_clips(tmp_path)
    samples = np.concatenate(list(blocks(clip.path, RATE)))
    # Lossy codecs add padding, and FFmpeg leaves out half a short block at the end of each joined Ogg stream.
    assert (-256 if name == "joined.ogg" else 0) <= len(samples) - len(SOUND) < 4000
    assert samples[-20_000:-5000].std() == pytest.approx(0.4 / np.sqrt(2), rel=0.06)
    extent = inspect(clip.path)
    assert extent.samples * RATE / extent.rate == pytest.approx(len(samples), abs=1)


@formats
@pytest.mark.parametrize("share", [0.63, 0.87])
def test_a_cut_file_is_refused(tmp_path, name, share):
    path = WRITERS[name](tmp_path / name)
    os.truncate(path, int(share * path.stat().st_size) | 1)
    with pytest.raises(BadClip, match="cut short"):
        inspect(path)


@pytest.mark.parametrize("name", ["plain.flac", "plain.mp3", "plain.ogg"])
@pytest.mark.parametrize("start", [4000, 20_000, 41_000])
def test_a_file_with_a_hole_is_refused(tmp_path, name, start):
    path = edited(save(tmp_path / name, noise(200_000)), lambda data: data[:start] + bytes(3000) + data[start + 3000 :])
    with pytest.raises(BadClip, match="damaged"):
        inspect(path)


@pytest.mark.parametrize("length", [0, 0xFFFFFFFF])
def test_a_wav_file_that_was_streamed_is_read_whole(tmp_path, length):
    expected = soundfile.read(path := save(tmp_path / "a.wav", SOUND), dtype="float32")[0]
    edited(path, lambda data: data[:40] + length.to_bytes(4, "little") + data[44:])
    np.testing.assert_array_equal(np.concatenate(list(blocks(path, RATE))), expected)


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "other.wav", SOUND)
    (tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(BadClip, match="not audio"):
        inspect(tmp_path / "a.mp3")


@given(st.sampled_from(list(WRITERS)), st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=6))
def test_a_damaged_file_gives_samples_or_a_reason(tmp_path_factory, name, changes):
    path = WRITERS[name](tmp_path_factory.getbasetemp() / name)
    content = bytearray(path.read_bytes())
    for place, value in changes:
        content[int(place**4 * len(content))] = value
    path.write_bytes(content)
    try:
        assert inspect(path).samples > 0
    except BadClip as reason:
        assert str(reason).startswith("it")
