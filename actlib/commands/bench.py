"""`actlib bench`."""

import dataclasses
import json
import statistics
import tempfile
from argparse import Namespace
from pathlib import Path

from actlib import hardware
from actlib.console import say
from actlib.errors import UserError, unknown
from actlib.experiments.bench import activations, audio, cnn, eeg, mlp, own, start, steps, zuco
from actlib.experiments.bench.race import HAS_TORCH, Line, Options
from actlib.report.markup import Table, plain_text

BENCHMARKS = {
    "start": start.start,
    "activations": activations.activations,
    "table1": mlp.table1,
    "table2": mlp.table2,
    "steps": steps.steps,
    "compare": own.compare,
    "cnn": cnn.cnn,
    "audio": audio.audio,
    "zuco": zuco.zuco,
    "eeg": eeg.eeg,
}


def main(options: Namespace) -> None:
    for name in set(options.names) - set(BENCHMARKS):
        raise unknown("benchmark", name, BENCHMARKS)
    if not 0 < options.scale <= 100:
        raise UserError(f"--scale must be above 0 and at most 100, not {options.scale}.")
    lines: list[Line] = []
    for name in options.names or BENCHMARKS:
        say(f"Measuring {name}")
        with tempfile.TemporaryDirectory() as scratch:
            lines += BENCHMARKS[name](Options(Path(scratch), options.repeats, options.scale))

    machine = f"{hardware.processor()}, {hardware.cores()} cores, {hardware.memory():.0f} GiB"
    if options.json:
        entries = [{**dataclasses.asdict(line), "ratios": line.ratios, "met": line.is_met} for line in lines]
        print(json.dumps({"format": 1, "hardware": machine, "scale": options.scale, "lines": entries}, indent=1))
    else:
        header = ["Work", "Ours", "Baseline", "Its time", "Ratio", "Spread", "Target", "Peak GiB", "Verdict"]
        notes = [] if HAS_TORCH else ["PyTorch is not installed, so the lines that need it as a baseline are left out."]
        print(
            plain_text(
                machine,
                notes,
                [Table("Medians; the spread is that of the rounds' ratios", header, list(map(_cells, lines)))],
            )
        )


def _cells(line: Line) -> list[str]:
    ours, baseline = line.ours, line.baseline
    cells = [line.work, f"{ours.median:.3g} s {ours.precision}"]
    if baseline:
        cells += [
            f"{baseline.name} {baseline.precision}",
            f"{baseline.median:.3g} s",
            f"{statistics.median(line.ratios):.2f}x",
        ]
        cells += [f"{min(line.ratios):.2f} to {max(line.ratios):.2f}", f"{line.least:.3g}x" if line.least else ""]
    else:
        cells += ["", "", "", "", f"{line.least} s" if line.least else ""]
    memory = f"{ours.peak_gib:.1f}" + (f" of {line.most_gib}" if line.most_gib else "") if ours.peak_gib else ""
    return [*cells, memory, "" if line.least is None else "met" if line.is_met else "MISSED"]
