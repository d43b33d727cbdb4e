"""Five small tasks, one for each kind of network. `actlib suite` runs them, and docs/suite.md describes them.

A task is a module with `EPOCHS`, `load(folder, quick)`, and `compare(data, **options)`, which calls `actlib.compare`.
"""

from importlib import import_module
from types import ModuleType

TASKS = ("tabular", "deep", "conv", "language", "field")
BASELINE = "relu"
"""A row of every run, so that rows which are added later have the same baseline."""
ACTIVATIONS = "gelu,swish"


def load_task(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
