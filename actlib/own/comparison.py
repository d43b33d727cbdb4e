"""`actlib.compare`: ranks activations in the user's own model, on the user's own data."""

import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import keras

from actlib import devices
from actlib.activations import maker, registry
from actlib.console import say
from actlib.errors import UserError
from actlib.report.writing import write_report
from actlib.rows import Row, parse_row
from actlib.settings import Training
from actlib.study.plan import Dispatch, Plan
from actlib.study.runner import run_study
from actlib.study.store import Layout, checked_seeds
from actlib.study.tuning import checked_tune

from .data import OwnData
from .models import Build
from .preparing import own_task
from .result import Comparison


def compare(
    build: Build | keras.Model,
    data: Any,
    *,
    activations: Iterable[str] = ("relu", "elu", "gelu", "swish"),
    seeds: Iterable[int] = range(5),
    epochs: int = 10,
    batch_size: int = 32,
    tune: bool | Iterable[float] = True,
    out: str | Path | None = None,
    validation_data: Any = None,
    test_data: Any = None,
    groups: Any = None,
    ordered: bool = False,
    loss: Any = None,
    metric: Any = None,
    optimizer: Any = None,
    higher_is_better: bool | None = None,
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    name: str = "your data",
    notes: Sequence[str] = (),
    command: str | None = None,
    quick: bool = False,
    skip_gated: bool = False,
    precision: Literal["float32", "bfloat16"] = "float32",
    jobs: int | None = None,
    shard: tuple[int, int] = (1, 1),
    slurm: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> Comparison | Any:  # A dry run returns None, which `Any` spares all other callers from checking for.
    """Train the model with each activation and seed, and write a report. Calling it again goes on where it stopped.

    Args:
        build: returns a Keras model, given `activation`, which makes a new layer at each call. Or a model, whose
            hidden activations are swapped and whose weights are the start of every run.
        data: `(x, y)` or `(x, y, sample_weight)` as arrays or pandas objects, a `tf.data.Dataset` of those, or a
            function that returns one. y may be text.
        activations: names, with any options, as in "isrlu(alpha=2)". The first is the baseline.
        tune: whether each row trains at its own best learning rate, found on the validation data; or the rates to try.
        out: the folder. One that holds another comparison is refused. Without it, `runs/compare` is used, or a new
            folder beside it if that holds another.
        validation_data, test_data: in the same forms. The first picks each run's epoch, the second scores it.
            Either that is not given is 15% of `data`; but for a Dataset with one of the two, that one is halved.
        groups: a value for each example of `data`, such as its patient. The splits that we make keep a group whole.
        ordered: whether `data` is in the order of time, so that its end is held out.
        loss, optimizer: as for `Model.compile`. By default the model's, if it is compiled; otherwise cross-entropy for
            classes or squared error for regression, and Adam.
        metric: what ranks the rows: a metric, or the name of one that the model reports. By default the model's
            first; otherwise accuracy or RMSE; and the loss where there are several outputs.
        higher_is_better: needed only if trying the metric on right and wrong answers does not tell.
        class_weight, callbacks: as for `Model.fit`. Classes go by their labels, and "balanced" is as in scikit-learn.
        name: what the report calls the data.
        notes: sentences of your own for the report.
        command: what the report shows as the way to repeat it. By default the script that is running.
        quick: marks every table and figure as a quick check. It shortens nothing by itself.
        skip_gated: whether a gated row that the model has no place for is reported as not run, and not refused.
        jobs, shard, slurm, dry_run: as these options of `actlib run`. A dry run writes nothing, and returns None.
    """
    devices.leave_gpu_memory()
    if not callable(build):
        raise UserError("Give a Keras model, or a function that makes one: def build(activation): ...")
    rows, seeds, tune = _rows(activations), checked_seeds(seeds), checked_tune(tune)
    dispatch = Dispatch(jobs=jobs, shard=shard, slurm=slurm, dry_run=dry_run)
    settings = Training(epochs=epochs, batch_size=batch_size, precision=precision)
    examples = OwnData.read(data, validation_data, test_data, batch_size, groups, ordered)
    given = {"loss": loss, "metric": metric, "optimizer": optimizer}
    first = min(rows, key=lambda row: skip_gated and maker(row.activation_name).gated)
    task = own_task(build, examples, first, settings, given, higher_is_better, class_weight, callbacks, str(name))
    decided = (f"{key.replace('_', ' ').capitalize()}: {text}." for key, text in task.decisions.described.items())
    say(" ".join(decided))

    score = task.decisions.score
    others = [f"test_{key}" for key in task.decisions.directions if key != score]
    tables = {"Scores at the best epoch, and training time": [f"eva_{score}", f"test_{score}", "seconds_per_epoch"]}
    if others != ["test_loss"] and others:
        tables["The other metrics at that epoch"] = others
    folder = run_study(
        Plan(
            name="compare",
            task=task,
            layout=Layout(
                "Activations compared", tables, f"test_{score}", rows[0].name, notes=keras.tree.flatten(notes)
            ),
            rows=rows,
            seeds=seeds,
            command=command or _command(),
            out=Path("runs/compare" if out is None else out).expanduser(),
            tune=tune,
            quick=quick,
            dispatch=dispatch,
            registrations=_registrations(),
            decisions=task.decisions.described,
            may_move=out is None,
            has_users_model=True,
            skips_gated=skip_gated,
        )
    )
    return None if dry_run else Comparison(write_report(folder), folder / "report.html", task)


def _rows(activations: Iterable[str]) -> list[Row]:
    names = [activations] if isinstance(activations, str) else list(activations)
    if not names or not all(isinstance(name, str) for name in names):
        raise UserError("activations takes names, such as ['relu', 'gelu']. Name your own with actlib.register.")
    rows = list({row.name: row for row in map(parse_row, names)}.values())
    for row in rows:
        maker(row.activation_name)
    return rows


def _registrations() -> list[Callable[[], Any]]:
    """What this process has set up and a new one would lack: activations, Keras's settings and the user's classes."""
    calls: list[Callable[[], Any]] = [
        partial(registry.adopt, registry.users_activations()),
        partial(keras.config.set_floatx, keras.config.floatx()),
        partial(keras.config.set_epsilon, keras.config.epsilon()),
        partial(keras.config.set_image_data_format, keras.config.image_data_format()),
    ]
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
