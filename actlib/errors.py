"""The errors that get one line and no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake in options or data. The message names the cause and the fix, so no traceback is needed."""


class NeedsFeedForward(UserError):
    """A gated unit was asked for an element-wise layer."""


class WorkerDied(RuntimeError):
    """A process that trains runs was killed, or crashed."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> UserError:
    """The error for a name that is not among the choices."""
    choices = list(choices)
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name.lower(), choices, n=1))
    return UserError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")
