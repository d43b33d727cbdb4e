"""A finished run, as its result.json and history.csv hold it."""

import csv
import dataclasses
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actlib.errors import UserError
from actlib.metrics import Score
from actlib.sheets import sheet_text
from actlib.storage import read_versioned, write_json, write_text

from . import format1
from .store import FORMAT, HISTORY, RESULT


@dataclass(frozen=True, kw_only=True)
class Result:
    experiment: str
    row: str
    seed: int
    learning_rate: float | None
    weights: int | None
    """How many numbers the model learns."""
    diverged: bool
    epochs: int
    """How many were trained."""
    best_epoch: int | None
    metrics: dict[str, float]
    """At the best epoch. A trial has those on eva alone."""
    errors: dict[str, float]
    """Standard errors from the choice of test examples."""
    jackknife: dict[str, list[float]]
    """As in `Score`. Runs of format 1 have none, and only their `errors` tell of the test sample."""
    floors: dict[str, Score]
    """What the study's score would be without skill, by a phrase such as "a constant guess"."""
    marks: list[str]
    """The task's own reasons to doubt the run."""
    details: dict[str, Any]
    layers: dict[str, dict[str, Any]]
    settings: dict[str, Any]
    data: dict[str, Any]
    versions: dict[str, str]
    hardware: dict[str, Any]
    history: list[dict[str, float]]
    """A line for each epoch."""

    @classmethod
    def read(cls, folder: Path, with_history: bool = True) -> Result:
        """Nothing needs a trial's history, so a study can be shared without those files."""
        advice = f"Delete {folder} to train the run anew."
        format, content = read_versioned(folder / RESULT, FORMAT, advice)
        try:
            content = format1.result(content) if format == 1 else content
            history = _read_history(folder / HISTORY) if with_history else []
            metrics = {name: math.nan if value is None else value for name, value in content["metrics"].items()}
            floors = {name: Score(**score) for name, score in content["floors"].items()}
            content.update(history=history, metrics=metrics, floors=floors)
            return cls(**content)
        except (KeyError, ValueError, TypeError, FileNotFoundError) as error:
            raise UserError(f"The run in {folder} is damaged ({error!r}). {advice}") from error

    def write(self, folder: Path) -> None:
        """result.json comes last, since it marks the run as finished."""
        columns = list(self.history[0])
        write_text(folder / HISTORY, sheet_text(columns, ([line.get(c) for c in columns] for line in self.history)))
        content = vars(self) | {"floors": {name: dataclasses.asdict(score) for name, score in self.floors.items()}}
        del content["history"]
        # JSON has no NaN or infinity, which a layer's variance can reach while the loss is still finite.
        write_json(folder / RESULT, json.loads(json.dumps(content), parse_constant=lambda name: None), FORMAT)


def _read_history(path: Path) -> list[dict[str, float]]:
    with path.open(encoding="utf-8", newline="") as file:
        return [{key: float(cell or "nan") for key, cell in line.items()} for line in csv.DictReader(file)]
