"""Messages and progress, on standard error."""

import contextlib
import os
import sys

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn


def console() -> Console:
    # No markup, so that a name such as [bold] stays text. A notebook claims to be a terminal, but cannot redraw lines.
    return Console(
        stderr=True,
        markup=False,
        highlight=False,
        emoji=False,
        soft_wrap=True,
        force_terminal=sys.stderr.isatty(),
        force_jupyter=False,
    )


def say(message: str) -> None:
    console().print(message)


def progress_bars() -> Progress:
    """Bars with the time left, which vanish when done. Where there is no terminal they print nothing."""
    screen = console()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(
        *columns,
        console=screen,
        transient=True,
        disable=not screen.is_terminal,
        refresh_per_second=2,
        speed_estimate_period=3600,
    )


def load_tensorflow_quietly() -> None:
    """For commands that need TensorFlow in their own process. Some of its start-up chatter obeys no setting."""
    os.environ.update(KERAS_BACKEND="tensorflow", TF_CPP_MIN_LOG_LEVEL="3", TRANSFORMERS_VERBOSITY="error")
    sys.stderr.flush()
    terminal = os.dup(2)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
    try:
        import tensorflow as tf

        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
        tf.get_logger().setLevel("ERROR")
        with contextlib.suppress(tf.errors.OpError):  # XLA announces its first use, and Apple's Metal has none.
            tf.function(tf.abs, jit_compile=True)(tf.zeros(1))
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


def first_few(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
