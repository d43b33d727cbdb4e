"""An experiment: the description of one of the papers' tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actlib.settings import Training
from actlib.tasks.task import Task

from .store import Layout


@dataclass(frozen=True, kw_only=True)
class Experiment:
    name: str
    layout: Layout
    rows: Sequence[str]
    patterns: Sequence[str] = ("{}",)
    """The rows that `--activations` makes of each name."""
    settings: Training
    quick_settings: Training
    quick_rows: Sequence[str] | None = None
    load: Callable[[Any, Path | None, bool, Path], Task]
    """Makes the task from the settings, `--data`, `--quick`, and a folder for any data that it has to make."""
