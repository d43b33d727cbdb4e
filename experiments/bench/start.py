"""How long the command takes to answer."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from .race import Line, Options, Timing, timed


def start(options: Options) -> Iterator[Line]:
    for arguments in ("--help", "run table2 --epoks 3", "run table2 --set lr=1"):
        call = partial(subprocess.run, [sys.executable, "-m", "actlib", *arguments.split()], capture_output=True)
        yield Line(
            f"actlib {arguments}", Timing("actlib", "", [timed(call) for _ in range(3 * options.repeats)]), None, 0.5
        )
