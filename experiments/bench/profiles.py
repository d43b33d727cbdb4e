"""Where a piece of work spends its seconds: by py-spy if it starts processes, and else by TensorFlow's profiler."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from actlib.hardware import cores

RATE = 20  # Samples a second.
MOST_PARTS = 8
# A sample belongs to the first phase that has a frame in its stack.
PHASES = {
    "the report": r"write_report \(",
    "reading files": r"read_file \(",
    "building and compiling": r"_define \(|program \(\S*program\.py",
    "steps": r"train \(\S*supervised\.py",
    "validating, testing and saving": r"finish \(\S*runs\.py",
    "loading and the rest": "",
}
WAITING = r"_bootstrap \(threading|get \(queue|communicate \(subprocess"
HOLDS_OTHERS = r"(Stateful)?PartitionedCall|_XlaRun|(Stateless)?[wW]hile|call|conditional|__inference.*|Iterator.*"


def phases(work: Callable[[], object]) -> dict[str, float]:
    """The workers' seconds are per core, so that with the command's own they add up to all but idle time."""
    with tempfile.TemporaryDirectory() as folder:
        stacks = Path(folder, "stacks")
        options = f"record --subprocesses --idle --function --format raw --rate {RATE} --pid {os.getpid()} --output"
        with subprocess.Popen(["py-spy", *options.split(), stacks], stdout=subprocess.PIPE) as spy:
            assert spy.stdout
            spy.stdout.readline()  # It has attached.
            try:
                work()
            finally:
                spy.send_signal(signal.SIGINT)
                spy.communicate()
        return phases_in(stacks.read_text("utf-8"), cores())


def phases_in(stacks: str, workers: int) -> dict[str, float]:
    seconds = Counter[str]()
    # A stack starts with its process's command, which may have several lines.
    for stack, samples in re.findall(r"(process .*?) (\d+)(?=\nprocess |\s*\Z)", stacks, re.DOTALL):
        if not re.search(WAITING, stack) and not stack.endswith('"'):  # That is a process with no frame of its own.
            phase = next(name for name, frame in PHASES.items() if re.search(frame, stack))
            who, sharing = ("workers", workers) if "actlib.workers.serve" in stack else ("the command", 1)
            seconds[f"{who}: {phase}"] += int(samples) / RATE / sharing  # type: ignore[assignment]
    return dict(seconds.most_common())


def operations(work: Callable[[], object]) -> dict[str, float]:
    """The kinds of kernel that take longest, summed over the threads. Nothing, where TensorFlow is not in use."""
    if "tensorflow" not in sys.modules:
        return {}
    import tensorflow as tf
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    with tempfile.TemporaryDirectory() as folder:
        # Level 3 has the cheap kernels too, which are most of a tiny model.
        with tf.profiler.experimental.Profile(folder, tf.profiler.experimental.ProfilerOptions(host_tracer_level=3)):
            work()
        planes = XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes()).planes
    seconds = Counter[str]()
    for plane in planes:
        of_xla = {key for key, stat in plane.stat_metadata.items() if stat.name == "hlo_op"}
        for event in (event for line in plane.lines for event in line.events):
            about = plane.event_metadata[event.metadata_id]
            is_in_xla = any(stat.metadata_id in of_xla for stat in event.stats)
            kind = re.sub(r"[._]\d+|.*/", "", about.name) if is_in_xla else about.display_name
            if kind and not re.fullmatch(HOLDS_OTHERS, kind):
                seconds[kind] += event.duration_ps / 1e12
    return dict(seconds.most_common(MOST_PARTS))
