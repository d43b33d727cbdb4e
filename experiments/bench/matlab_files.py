"""Writes small files in ZuCo's layout, for the benchmark and the tests."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

type Words = Sequence[tuple[str, Sequence[np.ndarray] | None]]
"""Each word's text and fixations; None for a sentence whose words lack the `rawEEG` field."""


def write_mat(path: Path, sentences: Sequence[tuple[str, Words | None]], version: str) -> Path:
    """A compressed MATLAB file of version "5" or "7.3". A sentence without words is a missing one."""
    data = _structs([{"content": text, "word": _words(words)} for text, words in sentences])
    if version == "5":
        scipy.io.savemat(path, {"sentenceData": data}, do_compression=True)
    else:
        with h5py.File(path, "w", userblock_size=512) as file:
            _Hdf5Writer(file).put("sentenceData", data)
    return path


def _words(words: Words | None) -> np.ndarray:
    if words is None:
        return np.full((1, 1), np.nan)
    return _structs([{"content": text} | ({} if raw is None else {"rawEEG": _cell(raw)}) for text, raw in words])


def _cell(items: Sequence[Any]) -> np.ndarray:
    cell = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        cell[0, index] = item
    return cell if items else np.empty((0, 0))


def _structs(items: list[dict[str, Any]]) -> np.ndarray:
    return np.array([[tuple(item.values()) for item in items]], [(field, object) for field in items[0]])


class _Hdf5Writer:
    def __init__(self, file: h5py.File) -> None:
        self.file, self.numbers = file, count()

    def put(self, name: str, value: Any) -> h5py.Reference:
        if isinstance(value, str):
            node, kind = (
                self.file.create_dataset(name, data=np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]),
                "char",
            )
        elif value.dtype.names:
            node, kind = self.file.create_group(name), "struct"
            for field in value.dtype.names:
                if value.size == 1:
                    self.put(f"{name}/{field}", value[field].item())
                else:
                    self._references(f"{name}/{field}", value[field])
        elif value.dtype == object:
            node, kind = self._references(name, value), "cell"
        elif value.size:
            node, kind = self.file.create_dataset(name, data=value.T, compression="gzip"), "double"
        else:
            node, kind = self.file.create_dataset(name, data=np.zeros(2, np.uint64)), "double"
            node.attrs["MATLAB_empty"] = np.uint8(1)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node.ref

    def _references(self, name: str, values: np.ndarray) -> h5py.Dataset:
        references = [[self.put(f"#refs#/{next(self.numbers)}", value)] for value in values.ravel()]
        return self.file.create_dataset(name, data=references, dtype=h5py.ref_dtype)
