"""The ZuCo prep on made-up files in both MATLAB formats. They hold only what we read; the real ones hold much more."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from actlib.data_prep.zuco.prep import Selection, prepare
from actlib.data_prep.zuco.word_means import read_file

from .matlab_files import write_mat
from .race import Contender, Line, Options, Turns, race

FILES = 6
SENTENCES = 300  # As in the shortest of the real tasks.


def zuco(options: Options) -> Iterator[Line]:
    random, count = np.random.default_rng(0), options.scaled(SENTENCES, 3)

    def fixations() -> list[np.ndarray]:
        return [
            random.normal(size=(105, random.integers(50, 170))).astype("float32")
            for _ in range(random.choice([0, 1, 1, 2]))
        ]

    sentences = [(f"Sentence {k}", [("word", fixations()) for _ in range(20)]) for k in range(count)]
    for version in ("5", "7.3"):
        (folder := options.scratch / version).mkdir()
        first = write_mat(folder / "resultsZ0_NR.mat", sentences, version)
        for index in range(1, FILES):
            (folder / f"resultsZ{index}_NR.mat").hardlink_to(first)
        sides = [
            Contender("actlib", "float64", partial(_ours, first)),
            Contender("plain loop", "float32", partial(_plain, first)),
        ]
        ours, plain = race(sides, options.repeats, 1e-5)
        yield Line(f"ZuCo prep, {FILES} MATLAB {version} files of {count} sentences", ours["prep"], plain["prep"], 2)


def _ours(first: Path) -> tuple[Any, Turns]:
    def prep() -> None:
        shutil.rmtree(out := first.parent / "out", ignore_errors=True)
        prepare(first.parent, out, Selection())

    return np.concatenate([recording.eeg for recording in read_file(first)[0]]), {"prep": prep}


def _plain(first: Path) -> tuple[Any, Turns]:
    def prep() -> None:
        np.save(
            first.with_name("plain.npy"), np.concatenate([_plain_means(file) for file in first.parent.glob("*.mat")])
        )

    return _plain_means(first), {"prep": prep}


def _plain_means(path: Path) -> np.ndarray:
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            words = [cell for sentence in _whole(file, file["sentenceData"])["word"] for cell in sentence["rawEEG"]]
    else:
        words = [word["rawEEG"].ravel() for s in scipy.io.loadmat(path)["sentenceData"][0] for word in s["word"][0]]
    return np.array([np.nanmean(np.hstack(word), axis=1) for word in words if len(word) and np.ndim(word[0]) == 2])


def _whole(file: h5py.File, node: Any) -> Any:
    if isinstance(node, h5py.Group):
        return {name: _whole(file, child) for name, child in node.items()}
    return [_whole(file, file[reference]) for reference in node[()].ravel()] if node.dtype == object else node[()].T
