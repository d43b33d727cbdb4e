"""Walks `sentenceData` in MATLAB 5 and 7.3 files.

Both readers give arrays as MATLAB shows them and squeeze nothing: a fixation of 105 samples is square, and only the
format says which axis is time.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import scipy.io

LARGEST_ARRAY = 1 << 27  # Values: over half an hour of EEG, where a fixation lasts a second at most.


class BadFile(Exception):
    """Why a file cannot be used."""


class Word(NamedTuple):
    text: str
    fixations: list[np.ndarray] | None
    """Electrodes x samples each; None where the word has no `rawEEG` field."""


class Sentence(NamedTuple):
    text: str
    words: list[Word] | None
    """None where the subject's reading of it is missing."""


def read_sentences(path: Path) -> Iterator[Sentence]:
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, locking=False) as file:
                yield from _walk(_Hdf5(file.id), file["sentenceData"].id)
        else:
            with path.open("rb") as file:
                data = scipy.io.loadmat(file, variable_names=["sentenceData"])["sentenceData"]
            yield from _walk(_Version5(), data)
    except BadFile:
        raise
    except Exception as error:  # On damaged files the two libraries raise errors of a dozen types.
        reason = (
            "it has no whole sentenceData" if isinstance(error, KeyError) else "it is incomplete, or not a MATLAB file"
        )
        raise BadFile(f"{reason} ({type(error).__name__}: {str(error)[:100]})") from error


def _walk(reader: _Hdf5 | _Version5, data: Any) -> Iterator[Sentence]:
    if not (sentences := reader.structs(data, ["content", "word"])):
        raise BadFile("its sentenceData holds no sentence")
    for sentence in sentences:
        words = [
            Word(reader.text(word["content"]), reader.arrays(word["rawEEG"]) if "rawEEG" in word else None)
            for word in reader.structs(sentence["word"], ["content", "rawEEG"])
        ]
        yield Sentence(reader.text(sentence["content"]), words or None)


class _Version5:
    def structs(self, node: np.ndarray, fields: Sequence[str]) -> list[dict[str, Any]]:
        present = [field for field in fields if field in (node.dtype.names or ())]
        return [{field: item[field] for field in present} for item in node.ravel("F")] if present else []

    def text(self, node: np.ndarray) -> str:
        return "".join(node.ravel()) if node.dtype.kind == "U" else ""

    def arrays(self, node: np.ndarray) -> list[np.ndarray]:
        return list(node.ravel("F")) if node.dtype == object else [node] if node.size else []


class _Hdf5:
    """Through h5py's low-level ids: its objects take longer to make than a fixation takes to read."""

    def __init__(self, file: h5py.h5f.FileID) -> None:
        self.file = file

    def structs(self, node: Any, fields: Sequence[str]) -> list[dict[str, Any]]:
        if not isinstance(node, h5py.h5g.GroupID):
            return []
        columns = {field: h5py.h5o.open(node, field.encode()) for field in fields if field.encode() in node}
        # A single struct holds its values itself, each with a class. An array of them holds bare references.
        if any(h5py.h5a.exists(column, b"MATLAB_class") for column in columns.values()):
            return [columns]
        return [
            dict(zip(columns, line, strict=True)) for line in zip(*map(self._follow, columns.values()), strict=True)
        ]

    def text(self, node: Any) -> str:
        codes = self._read(node)
        return codes.astype("<u2").tobytes().decode("utf-16-le", "replace") if codes.dtype == np.uint16 else ""

    def arrays(self, node: Any) -> list[np.ndarray]:
        if node.dtype == object:
            return [self._read(item).T for item in self._follow(node)]
        return [array.T] if (array := self._read(node)).size else []

    def _follow(self, node: Any) -> list[Any]:
        return [h5py.h5r.dereference(reference, self.file) for reference in self._read(node).ravel()]

    def _read(self, node: Any) -> np.ndarray:
        shape = node.shape
        if len(shape) < 2:  # In place of an empty array stands the list of its dimensions.
            return np.empty((0, 0))
        if shape[0] * shape[1] * int(np.prod(shape[2:], dtype=float)) > LARGEST_ARRAY:
            raise BadFile(f"it claims an array of shape {shape}, over the limit of {LARGEST_ARRAY:,} values")
        array = np.empty(shape, node.dtype)
        node.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
        return array
