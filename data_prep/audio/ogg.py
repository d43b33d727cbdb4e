"""Checks the pages of an Ogg file (RFC 3533), because both decoders pass over damaged and missing ones in silence."""

import zlib
from pathlib import Path

from .clip import CUT_SHORT, HOLED, BadClip

MAGIC = b"OggS"
# In a page's header, byte 5 holds the flags, 22 to 25 the checksum, and 26 the number of segments.
HEADER = 27
BEGINS, ENDS = 2, 4
MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def count_streams(path: Path) -> int:
    """More than one where files were joined. Raises `BadClip` unless each stream is whole."""
    begun = ended = 0
    with path.open("rb") as file:
        while len(header := file.read(HEADER)) == HEADER and header.startswith(MAGIC):
            segments = file.read(header[26])
            body = file.read(sum(segments))
            if len(segments) < header[26] or len(body) < sum(segments):
                raise BadClip(CUT_SHORT)
            if _checksum(header[:22] + bytes(4) + header[26:] + segments + body) != header[22:26]:
                raise BadClip(HOLED)
            begun += bool(header[5] & BEGINS)
            ended += bool(header[5] & ENDS)
    if ended < begun:
        raise BadClip(CUT_SHORT if len(header) < HEADER else HOLED)
    return begun


def _checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits in the other order, and without its two inversions."""
    return (zlib.crc32(page.translate(MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF).to_bytes(4).translate(MIRRORED)
