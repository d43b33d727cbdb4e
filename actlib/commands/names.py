"""Reads lists of names from the command line."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from actlib.errors import UserError
from actlib.rows import split_outside_brackets


def items(text: str, option: str) -> list[str]:
    """The distinct entries of a comma-separated list."""
    if found := list(dict.fromkeys(filter(None, split_outside_brackets(text, ",")))):
        return found
    raise UserError(f"{option} is empty. Give a list with commas between the entries.")


def activations(text: str | None) -> tuple[list[str], list[Callable[[], None]]]:
    """The names in `--activations`, and the calls that register those written as FILE.py:NAME."""
    names, registrations = [], []
    for item in [] if text is None else items(text, "--activations"):
        # The file stands before the name of the function, also in gated(FILE.py:NAME) and FILE.py:NAME(slope=2).
        gate, file, name = re.fullmatch(r"(gated\()?(?:(.*):(?=\w*(?:\(.*|\))?$))?(.*)", item, re.DOTALL).groups("")  # type: ignore[union-attr]
        if name.rstrip(")").endswith(".py") or not name:
            raise UserError(f"Say which function of the file to use, as in {item.rstrip(':')}:mish.")
        if file and not Path(file).expanduser().is_file():
            raise UserError(f"--activations {item}: there is no file {file}.")
        if file:
            function = re.split(r"[()]", name)[0]
            registrations.append(partial(_register, Path(file).expanduser().resolve(), function))
        names.append(gate + name)
    return names, list(registrations)


def _register(file: Path, name: str) -> None:
    from actlib.activations.registering import register_file

    register_file(file, name)
