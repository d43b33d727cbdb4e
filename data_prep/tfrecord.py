"""Writes `tf.train.Example`s as TFRecords. Loading TensorFlow to do it would take longer than most preps."""

import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from actlib.storage import fingerprint

type Feature = bytes | str | int | list[str] | np.ndarray
"""An array is a list of floats."""


def write_shard(path: Path, examples: Iterable[Mapping[str, Feature]]) -> dict[str, Any]:
    """Write the examples, and return the shard's entry for the manifest.

    It does not wait for the disk: what a power cut tears, the records' checksums catch.
    """
    checksums = []
    with path.open("wb") as file:
        for example in examples:
            record = _field(
                1, b"".join(_field(1, _field(1, k.encode()) + _field(2, _feature(v))) for k, v in example.items())
            )
            length, checksum = struct.pack("<Q", len(record)), _checksum(record)
            file.writelines([length, _checksum(length), record, checksum])
            checksums.append(checksum.hex())
        return {"records": len(checksums), "bytes": file.tell(), "fingerprint": fingerprint(checksums)}


def _feature(value: Feature) -> bytes:
    """A `Feature` message: field 1 is a list of bytes, 2 of floats, 3 of integers."""
    if isinstance(value, np.ndarray):
        return _field(2, _field(1, value.astype("<f4").tobytes()))
    if isinstance(value, int):
        return _field(3, _field(1, _varint(value)))
    items = value if isinstance(value, list) else [value]
    return _field(1, b"".join(_field(1, item.encode() if isinstance(item, str) else item) for item in items))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
