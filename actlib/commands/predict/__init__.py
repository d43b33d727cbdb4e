"""`actlib predict`: sends new files through the front end and the model of a finished run. Prints CSV."""

from argparse import Namespace
from pathlib import Path

from actlib.commands import names
from actlib.console import load_tensorflow_quietly
from actlib.errors import UserError
from actlib.models.bart_files import require_extra
from actlib.sheets import sheet_text
from actlib.storage import read_versioned
from actlib.study.store import FORMAT, RESULT, STUDY, Study
from actlib.tasks.definition import curve_of, function_of

from . import audio, eeg, images

# By the kind of data that a run was trained on.
PREDICTORS = {"images": images.predict, "audio": audio.predict, "zuco": eeg.predict}


def main(options: Namespace) -> None:
    run: Path = options.run.parent if options.run.is_file() else options.run
    if not (run / RESULT).is_file():
        examples = "".join(f", such as {file.parent}" for file in sorted(run.glob(f"**/{RESULT}"))[:1])
        raise UserError(f"{run} is not a finished run. Give a folder with a {RESULT}{examples}.")
    _, result = read_versioned(run / RESULT, FORMAT, "Restore it, or train the run anew.")
    if result["diverged"]:
        raise UserError(f"{run} diverged, so it has no model.")
    if (kind := result["data"]["kind"]) not in PREDICTORS:
        raise UserError(f"{run} was trained on your own arrays. Load its best.keras with keras.saving.load_model.")
    if kind == "zuco":
        require_extra()
    for file in options.files:
        if not file.is_file():
            raise UserError(f"There is no file {file}.")
    _, registrations = names.activations(options.activations)
    load_tensorflow_quietly()
    for register in registrations:
        register()
    if registrations:
        _check_activation(run.resolve(), result["row"])
    header, *lines = PREDICTORS[kind](run, result, options.files)
    print(sheet_text(header, lines), end="")


def _check_activation(run: Path, name: str) -> None:
    """A model holds only the name of the user's function, and the file may have changed since."""
    from actlib.activations import maker, registry

    if not (file := run.parent.parent / STUDY).is_file() or name not in (study := Study.read(file)).rows:
        return
    row, trained = study.rows[name], study.definitions[name]
    if row.activation not in (*registry.names(), "gated") or registry.is_builtin(row.activation):
        return
    is_same_curve = all(trained.parts.get(part, now) == now for part, now in curve_of(row).items())
    if not is_same_curve or trained.function not in ("", function_of(maker(row.activation_name))):
        raise UserError(f"{run} was trained with another function of the name {row.activation_name}. Give that one.")
