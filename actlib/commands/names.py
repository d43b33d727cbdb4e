"""Reads lists of names from the command line."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from actlib.errors import UserError


def items(text: str, option: str) -> list[str]:
    """The distinct entries of a comma-separated list."""
    if found := list(dict.fromkeys(filter(None, map(str.strip, text.split(","))))):
        return found
    raise UserError(f"{option} is empty. Give a list with commas between the entries.")


def activations(text: str | None) -> tuple[list[str], list[Callable[[], None]]]:
    """The names in `--activations`, and the calls that register those written as FILE.py:NAME."""
    names, registrations = [], []
    for item in [] if text is None else items(text, "--activations"):
        file, _, name = item.rpartition(":")
        if name.endswith(".py") or not name:
            raise UserError(f"Say which function of the file to use, as in {item.rstrip(':')}:mish.")
        if file and not Path(file).expanduser().is_file():
            raise UserError(f"--activations {item}: there is no file {file}.")
        if file:
            registrations.append(partial(_register, Path(file).expanduser().resolve(), name))
        names.append(name)
    return names, list(registrations)


def _register(file: Path, name: str) -> None:
    from actlib.activations.registering import register_file

    register_file(file, name)
