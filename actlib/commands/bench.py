"""`actlib bench`."""

import dataclasses
import json
import platform
import shutil
import statistics
import tempfile
from argparse import Namespace
from pathlib import Path

from actlib import hardware
from actlib.console import say
from actlib.errors import UserError, unknown
from actlib.experiments.bench import activations, audio, avx2, eeg, release, runs, start, studies, table5, zuco
from actlib.experiments.bench.lines import Finding, Line, Timing
from actlib.experiments.bench.race import Options
from actlib.report.markup import Table, plain_text

BENCHMARKS = {
    "mlp": studies.mlp,
    "transformer": studies.transformer,
    "cnn": studies.cnn,
    "diabetes": release.diabetes,
    "demo": release.demo,
    "runs": runs.runs,
    "table1": studies.table1,
    "table2": studies.table2,
    "table5": table5.table5,
    "activations": activations.activations,
    "audio": audio.audio,
    "zuco": zuco.zuco,
    "eeg": eeg.eeg,
    "start": start.start,
}


def main(options: Namespace) -> None:
    _check(options)
    machine = f"{hardware.processor()}, {hardware.cores()} cores, {hardware.memory():.0f} GiB"
    if options.avx2:
        avx2.simulate()
        machine += ", simulating a processor without AVX-512"
    has_bfloat16 = hardware.has_bfloat16() is not False and not options.avx2
    plain = avx2.DEFAULTS if options.avx2 else {}
    # Not resolved, since a virtual environment's Python is a link to another.
    python = options.release and options.release.absolute()
    findings: list[Finding] = []
    for name in options.names or BENCHMARKS:
        say(f"Measuring {name}")
        with tempfile.TemporaryDirectory() as scratch:
            findings += BENCHMARKS[name](
                Options(Path(scratch), options.repeats, options.scale, has_bfloat16, plain, python, options.profile)
            )

    lines = [finding for finding in findings if isinstance(finding, Line)]
    notes = list(dict.fromkeys(finding for finding in findings if isinstance(finding, str)))
    if options.json:
        entries = [{**dataclasses.asdict(line), "ratios": line.ratios, "targets": line.targets} for line in lines]
        setting = {"hardware": machine, "simulated": avx2.ENVIRONMENT if options.avx2 else {}, "scale": options.scale}
        print(json.dumps({"format": 2, **setting, "left_out": notes, "lines": entries}, indent=1))
    else:
        header = ["Work", "Baseline", "Ours", "Its time", "Ratio", "Range", "Peak GiB", "Targets"]
        table = Table("Medians over the rounds", header, list(map(_cells, lines)), text_columns=2)
        profiles = Table("Profiles", ["Work", "Side", "Part", "Time"], _profile_cells(lines), text_columns=3)
        print(plain_text(machine, notes, [each for each in (table, profiles) if each.lines]))


def _check(options: Namespace) -> None:
    for name in set(options.names) - set(BENCHMARKS):
        raise unknown("benchmark", name, BENCHMARKS)
    if not 0 < options.scale <= 100:
        raise UserError(f"--scale must be above 0 and at most 100, not {options.scale}.")
    if options.release and not options.release.is_file():
        raise UserError(f"--release {options.release} is not a file. Give another checkout's .venv/bin/python.")
    if options.profile and not shutil.which("py-spy"):
        raise UserError("--profile needs py-spy on the PATH: pip install py-spy")
    if options.avx2 and (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise UserError("--avx2 needs Linux on an x86 processor.")


def _cells(line: Line) -> list[str]:
    ours, baseline, ratios = line.ours, line.baseline, line.ratios
    return [
        line.work,
        ", ".join(filter(None, [baseline.name, baseline.variant])) if baseline else "",
        _time(ours),
        _time(baseline) if baseline else "",
        f"{statistics.median(ratios):.2f}x" if ratios else "",
        f"{min(ratios):.2f} to {max(ratios):.2f}" if ratios else "",
        f"{max(ours.gib):.1f}" if ours.gib else "",
        ", ".join(f"{target} {'met' if is_met else 'MISSED'}" for target, is_met in line.targets.items()),
    ]


def _profile_cells(lines: list[Line]) -> list[list[str]]:
    sides = {
        (line.work, side.name, side.precision): side for line in lines for side in (line.ours, line.baseline) if side
    }
    return [
        [work, _in_precision(name, side), part, _duration(seconds)]
        for (work, name, _), side in sides.items()
        for part, seconds in side.profile.items()
    ]


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def _time(timing: Timing) -> str:
    return _in_precision(_duration(timing.median), timing)


def _in_precision(text: str, timing: Timing) -> str:
    return text if timing.precision in ("", "float32") else f"{text} in {timing.precision}"
