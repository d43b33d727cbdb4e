"""What an unfinished run keeps in order to go on. A file is a plain sequence of .npy arrays, which holds no code."""

import json
import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from actlib.errors import UserError
from actlib.storage import atomic_write

type History = list[dict[str, float]]

# A write can cost as much as a short epoch, so writes are spaced: by these seconds for every BYTES_A_PAUSE.
SECONDS_BETWEEN_WRITES = 2
BYTES_A_PAUSE = 16 << 20
LONGEST_PAUSE = 60
MOST_HELD_BYTES = 256 << 20


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder, self.latest = folder, folder / "latest"
        self.written_at = time.monotonic()
        self.held: tuple[int, list[np.ndarray]] | None = None
        """The best epoch and its weights, until they are written."""

    def history(self) -> History:
        """One line for each epoch that was finished and written."""
        return json.loads(load(self.latest, [], whole_file=False)) if self.latest.exists() else []

    def keep_best(self, epoch: int, weights: list[Any]) -> None:
        if stored_bytes(weights) <= MOST_HELD_BYTES:
            self.held = epoch, [weight.numpy() for weight in weights]
        else:
            self._write_best(epoch, weights)

    def save(self, history: History, best: int, state: list[Any]) -> None:
        """Record the epoch that has just ended, if it is time to. `best` is the number of the best one so far."""
        pause = min(SECONDS_BETWEEN_WRITES * math.ceil(stored_bytes(state) / BYTES_A_PAUSE), LONGEST_PAUSE)
        if time.monotonic() - self.written_at < pause:
            return
        # In this order a kill at any moment leaves a `latest` whose best epoch is still there.
        if self.held:
            self._write_best(*self.held)
        save(self.latest, state, json.dumps(history))
        self.forget_all_but(best)
        self.written_at = time.monotonic()

    def forget_all_but(self, best: int) -> None:
        for file in self.folder.glob("best*"):
            if file != self._best(best):
                file.unlink()

    def restore(self, state: list[Any]) -> None:
        load(self.latest, state)

    def restore_best(self, best: int, weights: list[Any]) -> None:
        if self.held is None:
            load(self._best(best), weights)
            return
        for weight, value in zip(weights, self.held[1], strict=True):
            weight.assign(value)

    def _write_best(self, epoch: int, weights: list[Any]) -> None:
        self.folder.mkdir(exist_ok=True)
        save(self._best(epoch), weights)
        self.held = None

    def _best(self, epoch: int) -> Path:
        return self.folder / f"best{epoch}"


def stored_bytes(variables: list[Any]) -> int:
    return sum(4 * math.prod(variable.shape) for variable in variables)


def save(path: Path, variables: Iterable[Any], note: str = "") -> None:
    """Write variables one at a time, so that a large model is never in memory twice."""
    with atomic_write(path) as draft, draft.open("wb") as file:
        np.save(file, np.frombuffer(note.encode(), np.uint8))
        for variable in variables:
            array = np.asarray(tf.convert_to_tensor(variable), order="C")
            np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
            file.write(array.data)  # np.save would lose the errno of a full disk.


def load(path: Path, variables: Iterable[Any], whole_file: bool = True) -> str:
    """Assign the saved values to the variables, and return the file's note."""
    try:
        with path.open("rb") as file:
            note = np.load(file).tobytes().decode()
            for variable in variables:
                variable.assign(np.load(file))
            if whole_file and file.read(1):
                raise ValueError("it has more variables than the model")
    except (ValueError, EOFError, FileNotFoundError) as error:
        raise UserError(f"{path} cannot be loaded ({error}). Delete {path.parent} to train the run anew.") from error
    return note
