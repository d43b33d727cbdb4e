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

from .lines import Finding, Line
from .matlab_files import write_mat
from .race import Contender, Options, Ready, on_every_core, race

FILES = 4
SENTENCES = 150  # Half as many as in the shortest of the real tasks.


def zuco(options: Options) -> Iterator[Finding]:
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
            Contender("actlib", partial(_ours, first), {}, "float64"),
            Contender("whole files on every core", partial(_plain, first)),
        ]
        ours, plain = race(sides, options, 1e-5)
        work = f"ZuCo prep, {FILES} MATLAB {version} files of {count} sentences"
        yield Line(work, ours["prep"], plain["prep"], 1, most_gib=1)


def _ours(first: Path) -> Ready:
    def prep() -> None:
        shutil.rmtree(out := first.parent / "out", ignore_errors=True)
        prepare(first.parent, out, Selection())

    return Ready({"prep": prep}, np.concatenate([recording.eeg for recording in read_file(first)[0]]), command="prep")


def _plain(first: Path) -> Ready:
    return Ready(
        {"prep": on_every_core(_write_means, list(first.parent.glob("*.mat")))}, _plain_means(first), command="prep"
    )


def _write_means(path: Path) -> None:
    np.save(path.with_suffix(".npy"), _plain_means(path))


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
