"""Decodes audio with FFmpeg, to its real end and not to the one that its header gives."""

from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np

from .clip import CUT_SHORT, HOLED, BadClip

# FFmpeg also follows playlists, which could name any file or address.
CONTAINERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,flac,ircam,matroska,mov,mp3,mpeg,nistsphere,ogg,voc,w64,wav,wv"
# For these, FFmpeg estimates a length from the file's size if the header has none.
BARE_STREAMS = {"aac", "ac3", "amr", "mp3"}
TAGS = (b"ID3", b"TAG", b"APETAGEX")
MP3_SYNC = b"\xff"
SLACK = 3000  # Samples. Headers differ on whether they count the encoder's delay.


def decode(path: Path, block: int) -> Iterator[tuple[int, np.ndarray]]:
    """Blocks of samples x channels, each with its rate, which can change where files were joined."""
    try:
        with path.open("rb") as file, av.open(file, "r", container_options={"format_whitelist": CONTAINERS}) as opened:
            if not opened.streams.audio or not opened.streams.audio[0].codec_context:
                raise BadClip("it has no sound track that can be decoded")
            for (rate, _, _), frames in groupby(_frames(opened, path.stat().st_size), _form):
                converter = av.AudioResampler("flt", frame_size=block)
                for frame in chain.from_iterable(map(converter.resample, chain(frames, [None]))):
                    yield rate, frame.to_ndarray().reshape(frame.samples, -1)
    except av.FFmpegError as error:
        raise BadClip(f"it is cut short, damaged, or not audio ({error.strerror})") from error


def _form(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.rate, frame.layout.name, frame.format.name


def _frames(container: av.container.InputContainer, size: int) -> Iterator[av.AudioFrame]:
    """Every frame of the first sound track. Raises `BadClip` as soon as it is known that some are missing."""
    stream, kind = container.streams.audio[0], container.format.name
    stream.codec_context.thread_count = 1  # Each core already has a file of its own.
    stream.codec_context.options = {"err_detect": "crccheck+explode"} if kind == "flac" else {}
    last = last_packet = None
    start, seconds, longest, junk = 0.0, 0.0, 0, b""
    for packet in container.demux(stream):
        if packet.is_corrupt and kind != "wav":  # A WAV file gets here when its header has no length.
            raise BadClip(CUT_SHORT)
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if kind != "mp3":
                raise
            # Tags may stand between an MP3's frames, and anything may stand before the first or after the last.
            if last and not bytes(packet).startswith(TAGS):
                junk = bytes(packet)
            continue
        for frame in frames:
            if junk:
                raise BadClip(f"it is damaged at {seconds:.1f} s")
            if not last:
                size -= packet.pos or 0
                # A piece of a longer FLAC recording starts late. Byte 4 is 0 only in a recording's very first frame.
                start = (frame.time or 0) if kind == "flac" and bytes(packet)[4] else 0
            seconds, longest = seconds + frame.samples / frame.rate, max(longest, frame.samples)
            last, last_packet = frame, packet
            yield frame
    if not last or not last_packet:
        return

    slack, end = SLACK / last.rate, (last.time or 0) + last.samples / last.rate
    if kind == "flac" and end - start > seconds + slack:  # FFmpeg passed over damaged frames.
        raise BadClip(HOLED)
    if kind == "mp3" and (junk.startswith(MP3_SYNC) or _is_partial(last_packet, stream.codec_context.name)):
        raise BadClip(CUT_SHORT)
    # A FLAC header's length is wrong in a piece of a longer recording, and where the shorter last block came early.
    if kind == "flac" and (start or last.samples < longest):
        return
    if max(seconds, end) + slack < _promised_seconds(container, size):
        raise BadClip(CUT_SHORT)


def _promised_seconds(container: av.container.InputContainer, size: int) -> float:
    """The length in the header, or 0 if it has none. `size` counts the bytes from the first frame on."""
    stream = container.streams.audio[0]
    if not stream.duration or not stream.time_base:
        # With a video track, the container's length need not be the sound's.
        return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
    seconds = float(stream.duration * stream.time_base)
    bit_rate = stream.codec_context.bit_rate or 0
    is_estimate = container.format.name in BARE_STREAMS and seconds * bit_rate / 8 < 1.01 * size
    return 0 if is_estimate else seconds


def _is_partial(packet: av.Packet, codec: str) -> bool:
    """Whether an MP3 frame has fewer bytes than its own bit rate calls for, which the decoder lets pass."""
    decoder = av.Codec(codec, "r").create("audio")
    decoder.bit_rate = 0  # The decoder fills in the frame's only where none is set.
    frames = decoder.decode(av.Packet(bytes(packet)))
    return any(packet.size < frame.samples * (decoder.bit_rate or 0) // (8 * frame.rate) for frame in frames)
