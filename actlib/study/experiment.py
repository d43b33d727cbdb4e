"""An experiment: the description of one of the papers' tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from actlib.console import say
from actlib.data.records import Records
from actlib.errors import UserError
from actlib.settings import Training, unrecorded
from actlib.tasks.task import Data, Task

from .store import STUDY, Layout, Study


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

    def defaults(self, quick: bool, out: Path) -> Training:
        """A folder from before a setting existed goes on as it began, so there the setting has its earlier value."""
        settings = self.quick_settings if quick else self.settings
        if not (out / STUDY).is_file() or (before := Study.read(out / STUDY)).name != self.name:
            return settings
        earlier = unrecorded(type(settings), before.settings)
        if changed := [f"{key}={value}" for key, value in earlier.items() if value != getattr(settings, key)]:
            say(f"{out} was begun by an earlier actlib, and goes on with its settings: {' '.join(changed)}.")
        return replace(settings, **earlier)

    def layout_for(self, settings: Training, data: Data, tune: bool = False) -> Layout:
        """The layout, saying where a study with these settings and data departs from the paper."""
        layout, departures = self.layout, []
        if not layout.paper:
            return layout
        if not data.is_papers:
            layout = replace(layout, paper={}, misprints={}, notes=[])
            departures.append("Not the paper's data but a stand-in, so the paper's values are left out.")
        changed = [f"{key} {new}" for key, new in vars(settings).items() if new != getattr(self.settings, key)]
        if tune:
            changed.append("learning rates tuned")
        if changed:
            departures.append(f"Not the paper's protocol: {', '.join(changed)}.")
        return replace(layout, departures=departures)


def prepared(kind: str, data: Path | None, quick: bool, make_up: Callable[[], Path]) -> Records:
    """The output of `actlib prep` that `--data` names or, for `--quick` without it, made-up records."""
    if not data and not quick:
        raise UserError(f"Give --data with the OUT of `actlib prep {kind} SRC OUT`, or try --quick.")
    return Records.open(data or make_up(), kind)
