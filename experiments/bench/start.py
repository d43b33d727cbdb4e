"""How long the command takes to answer."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from .lines import Finding, Line, Timing
from .race import Options, timed


def start(options: Options) -> Iterator[Finding]:
    for arguments in ("--help", "run table2 --epoks 3", "run table2 --set lr=1"):
        call = partial(subprocess.run, [sys.executable, "-m", "actlib", *arguments.split()], capture_output=True)
        timing = Timing("actlib", seconds=[timed(call) for _ in range(options.repeats)])
        yield Line(f"actlib {arguments}", timing, most_seconds=0.5)
