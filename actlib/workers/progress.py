"""How a function that runs in a worker tells the parent how far it has come."""

from collections.abc import Callable
from typing import Any

send: Callable[[Any], None] | None = None
"""Set in a worker alone."""


def report(*content: Any) -> None:
    """Calls the `on_progress` of `Pool.map` with the item and these arguments."""
    if send:
        send(content)
