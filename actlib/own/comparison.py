"""`actlib.compare`: ranks activations in the user's own model, on the user's own data."""

import dataclasses
import html
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from actlib import hardware
from actlib.activations.registry import adopt, known, users_activations
from actlib.data.feeds import Arrays, Feed
from actlib.errors import UserError
from actlib.report.markup import plain_text
from actlib.report.sweep import Sweep
from actlib.report.tables import tables
from actlib.report.verdict import notes, verdict
from actlib.report.writing import TEMPLATES, title, write_report
from actlib.settings import Training
from actlib.storage import fingerprint
from actlib.study.runner import Dispatch, run_study
from actlib.study.store import Layout, Study, checked_seeds
from actlib.tasks.task import Data
from actlib.workers.pool import packed

from . import arrays, streams
from .objective import Choices
from .task import Build, OwnTask
from .trainer import OwnTrainer

MEMORY = 3  # GiB that a worker is assumed to need beside its copy of the data.


@dataclass(frozen=True, repr=False)
class Comparison:
    """Prints as a table, and shows as one in a notebook."""

    sweep: Sweep
    report: Path
    """report.html, in the output folder."""

    @property
    def table(self) -> pd.DataFrame:
        """The columns of table.csv: row, metric, paper, mean, low, high, seeds, diverged."""
        return self.sweep.table

    @property
    def verdict(self) -> str:
        return verdict(self.sweep)

    def __repr__(self) -> str:
        return plain_text(title(self.sweep), self._paragraphs(), tables(self.sweep))

    def _repr_html_(self) -> str:
        shown = TEMPLATES.get_template("tables.html.jinja").render(tables=tables(self.sweep))
        return shown + "".join(f"<p>{html.escape(text)}</p>" for text in self._paragraphs())

    def _paragraphs(self) -> list[str]:
        return [self.verdict, *notes(self.sweep), f"Report: {self.report}"]


def compare(
    build: Build,
    data: Any,
    *,
    activations: Iterable[str] = ("relu", "elu", "gelu", "swish"),
    seeds: Iterable[int] = range(5),
    epochs: int = 10,
    batch_size: int = 32,
    out: str | Path = "runs/compare",
    validation_data: Any = None,
    test_data: Any = None,
    loss: Any = None,
    metric: Any = None,
    optimizer: Any = None,
    higher_is_better: bool | None = None,
    name: str = "your data",
    precision: Literal["float32", "bfloat16"] = "float32",
    jobs: int | None = None,
    shard: tuple[int, int] = (1, 1),
    slurm: Mapping[str, Any] | None = None,
) -> Comparison:
    """Train the model with each activation and seed, and write a report. Calling it again goes on where it stopped.

    Args:
        build: returns a Keras model, given a function that makes a new activation layer at each call.
        data: `(x, y)` as arrays or pandas objects, a `tf.data.Dataset` of pairs, or a function that returns one.
        activations: names. The first is the baseline.
        validation_data, test_data: in the same forms. The first picks each run's epoch, the second scores it.
            Either that is not given is 15% of `data`; but for a Dataset with one of the two, that one is halved.
        loss, metric, optimizer: as for `Model.compile`. By default those of the model, if it is compiled; otherwise
            cross-entropy and accuracy for classes, squared error and RMSE for regression, and Adam.
        higher_is_better: needed only if the metric's name does not tell.
        name: what the report calls the data.
        jobs, shard, slurm: as `--jobs`, `--shard` and `--slurm` of `actlib run`.
    """
    rows = list(dict.fromkeys([activations] if isinstance(activations, str) else activations))
    if not rows or not all(isinstance(row, str) for row in rows):
        raise UserError("activations takes names, such as ['relu', 'gelu']. Name your own with actlib.register.")
    for row in rows:
        known(row)
    if isinstance(build, keras.Model) or not callable(build):
        raise UserError("build must be a function that makes the model: def build(activation): ...")
    settings = Training(epochs=epochs, batch_size=batch_size, precision=precision)
    dispatch = Dispatch(jobs=jobs, shard=shard, slurm=None if slurm is None else {k: str(v) for k, v in slurm.items()})
    seeds, out = checked_seeds(seeds), Path(out).expanduser()

    splits = _splits(data, validation_data, test_data, batch_size)
    held = [feed for feed in splits.values() if isinstance(feed, Arrays)]
    streamed = [feed for feed in splits.values() if isinstance(feed, streams.Stream)]
    columns = [column for feed in held for column in arrays.columns(feed)]
    described = Data(name, fingerprint(*columns, [stream.fingerprint for stream in streamed]))
    targets = np.concatenate([feed.y for feed in held] + [stream.targets for stream in streamed])
    memory = MEMORY + 2 * sum(column.nbytes for column in columns) / hardware.GIB
    choices = Choices.of(loss, metric, optimizer, higher_is_better)
    study = Study(
        name="compare",
        settings=dataclasses.asdict(settings),
        data=described,
        layout=Layout("Activations compared", {}, "", rows[0]),
        seeds=dict.fromkeys(rows, seeds),
        commands=[_command()],
    )
    task = OwnTask(settings, described, memory, packed(build), splits, targets, choices)
    run_study(study, OwnTrainer(study.name, task, out, _registrations()), dispatch)
    return Comparison(write_report(out), out / "report.html")


def _splits(data: Any, validation_data: Any, test_data: Any, batch_size: int) -> Mapping[str, Feed]:
    def is_pipeline(source: Any) -> bool:
        return isinstance(source, tf.data.Dataset) or callable(source)

    def in_memory(source: Any, name: str, advice: str) -> Arrays:
        return streams.collected(source, name, advice) if is_pipeline(source) else arrays.checked(source, name)

    advice = "Leave out random augmentation, and split before shuffling."
    given = {"validation_data": validation_data, "test_data": test_data}
    eva, test = (None if source is None else in_memory(source, name, advice) for name, source in given.items())
    if not is_pipeline(data) or not (held := eva or test):
        return arrays.split(in_memory(data, "data", "Give validation_data beside it."), eva, test)
    if not (eva and test):
        eva, test = arrays.hold_out(held, len(held) // 2)
    return {"train": streams.Stream.of(data, batch_size), "eva": eva, "test": test}


def _registrations() -> list[Callable[[], Any]]:
    """What this process has registered and a new one would lack: activations, and the user's Keras classes."""
    calls: list[Callable[[], Any]] = [partial(adopt, users_activations())]
    for key, thing in keras.saving.get_custom_objects().items():
        if ">" in key and getattr(thing, "__module__", None) == "__main__":
            calls.append(partial(_register_with_keras, thing, *key.split(">", 1)))
    return calls


def _register_with_keras(thing: Any, package: str, name: str) -> None:
    keras.saving.register_keras_serializable(package, name)(thing)


def _command() -> str:
    script = getattr(sys.modules["__main__"], "__file__", None)
    return (
        shlex.join(["python", Path(script).name, *sys.argv[1:]])
        if script
        else "# Run the cell that calls actlib.compare."
    )
