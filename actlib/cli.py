"""The `actlib` command. A command's module is loaded only when it is called, which keeps `--help` instant."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import actlib
from actlib.errors import UserError, WorkerDied
from actlib.experiments.catalogue import TABLES
from actlib.experiments.suite import ACTIVATIONS, BASELINE, TASKS


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:]}. See: {self.prog} --help")


def main(arguments: Sequence[str] | None = None, experiment: Any = None) -> None:
    """Run a command. An experiment's script passes its `Experiment`, and gets the options of `actlib run`."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    signal.signal(signal.SIGTERM, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if experiment:
            parser = _add_run_options(Parser(description=experiment.layout.title))
            parser.set_defaults(command="run", experiment=experiment, program=["python", sys.argv[0]])
        else:
            parser = _parser()
        options, left = parser.parse_known_args(arguments)
        if left:
            raise UserError(f"Unknown option {left[0]}. See: {getattr(options, 'help', parser.prog)} --help")
        if "command" not in options:
            parser.print_help()
            return
        options.typed = [*getattr(options, "program", ["actlib"]), *arguments]
        _load_command(options.command)(options)
        sys.stdout.flush()
    except UserError as error:
        _fail(str(error), 2)
    except WorkerDied as error:
        _fail(str(error), 1)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}. Put that right, and the same command will go on.", 2)
    except KeyboardInterrupt as interruption:
        _fail("Stopped. The same command will go on from here.", 128 + (interruption.args or [signal.SIGINT])[0])


def _load_command(name: str) -> Callable[[argparse.Namespace], None]:
    match name:
        case "run":
            from actlib.commands.run import main
        case "suite":
            from actlib.commands.suite import main
        case "prep_audio":
            from actlib.commands.prep_audio import main
        case "prep_zuco":
            from actlib.commands.prep_zuco import main
        case "download":
            from actlib.commands.download import main
        case "report":
            from actlib.commands.report import main
        case "score":
            from actlib.commands.score import main
        case "predict":
            from actlib.commands.predict import main
        case "curves":
            from actlib.commands.curves import main
        case "bench":
            from actlib.commands.bench import main
    return main


def _interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def _fail(message: str, status: int) -> NoReturn:
    print(f"actlib: {message}", file=sys.stderr)
    sys.exit(status)


def _parser() -> Parser:
    parser = Parser(prog="actlib", description="Which activation function should my network use?")
    parser.add_argument("--version", action="version", version=actlib.__version__)
    commands = parser.add_subparsers(metavar="COMMAND")

    def add(group: Any, name: str, summary: str, prefix: str = "") -> argparse.ArgumentParser:
        command = group.add_parser(name, help=summary, description=summary)
        command.set_defaults(command=prefix + name, help=command.prog)
        return command

    run = add(commands, "run", "train one of the papers' tables")
    run.add_argument("experiment", choices=TABLES, help="MLP widths, MLP activations, CNN on audio, EEG to text")
    _add_run_options(run)
    _add_suite_options(add(commands, "suite", "try activations on five kinds of network, each at its best rate"))

    kinds = commands.add_parser("prep", help="turn raw files into TFRecords").add_subparsers(
        metavar="KIND", required=True
    )
    audio = add(kinds, "audio", "recordings or ready spectrograms to patches", "prep_")
    audio.add_argument(
        "source",
        type=_path,
        metavar="SRC",
        help="a DCASE, ESC-50 or UrbanSound8K folder; or class folders or a clip list, of sound or .npy spectrograms",
    )
    audio.add_argument("--rate", help="sample rate in Hz (default: the commonest among the clips)")
    audio.add_argument("--fft", help="FFT length (2048)")
    audio.add_argument("--window", help="window length (1024)")
    audio.add_argument("--hop", help="samples between frames (256)")
    audio.add_argument("--bands", help="mel bands (128; for spectrograms, their own)")
    audio.add_argument("--frames", help="frames in a patch (128)")
    zuco = add(kinds, "zuco", "ZuCo's .mat files to one vector a word", "prep_")
    zuco.add_argument("source", type=_path, metavar="SRC", help="the folder of .mat files; with --simulate, a CSV file")
    zuco.add_argument("--split", help="sentence (default), or pooled: the paper's, which trains on test sentences")
    zuco.add_argument("--tasks", help="which of SR, NR and TSR to read (SR,NR)")
    zuco.add_argument("--simulate", action="store_true", help="make up EEG for the `text` column of SRC")
    zuco.add_argument("--subjects", help="with --simulate: how many (12)")
    zuco.add_argument("--noise", help="with --simulate: its deviation, where the signal's is 1 (0.5)")
    zuco.add_argument("--scrambles", help="with --simulate: extra training sentences of shuffled training words (0)")
    for kind in (audio, zuco):
        kind.add_argument("out", type=_path, metavar="OUT", help="where to write")
        kind.add_argument("--skip-bad", action="store_true", help="leave out unreadable files, and record them")

    download = add(commands, "download", "fetch and verify a data set")
    download.add_argument("name", choices=["dcase2018"])
    download.add_argument("folder", type=_path, metavar="DIR")

    report = add(commands, "report", "tables, figures and report.html from the runs under a folder")
    report.add_argument("folders", type=_path, nargs="+", metavar="DIR", help="several studies give one summary")
    report.add_argument("--out", type=_path, metavar="DIR", help="where to write (default: DIR, if only one is given)")

    score = add(commands, "score", "BLEU and ROUGE of a file's prediction and reference columns")
    score.add_argument("pairs", type=_path, metavar="PAIRS.csv")
    score.add_argument("--json", action="store_true", help="print JSON")

    predict = add(commands, "predict", "classify images, audio or spectrograms, or decode a ZuCo file")
    predict.add_argument("run", type=_path, metavar="RUN", help="a finished run, such as runs/table6/relu/seed0")
    predict.add_argument("files", type=_path, nargs="+", metavar="FILE")
    predict.add_argument("--activations", metavar="FILE.py:NAME", help="your own activation, if the run has one")

    curves = add(commands, "curves", "draw each activation and its derivative")
    curves.add_argument("--activations", metavar="NAME[,NAME]", help="names, or FILE.py:NAME (default: all)")
    curves.add_argument("--out", type=_path, default=Path("runs/curves"), metavar="DIR", help="default: runs/curves")

    bench = add(commands, "bench", "measure speed, each time beside its baseline")
    bench.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="default: mlp transformer cnn diabetes demo runs table1 table2 table5 activations audio zuco eeg start",
    )
    bench.add_argument("--repeats", type=_count, default=3, metavar="N", help="rounds of timing (3)")
    bench.add_argument("--scale", type=float, default=1.0, metavar="X", help="multiplies the amount of data (1)")
    bench.add_argument("--release", type=_path, metavar="PYTHON", help="an earlier release's Python, as a baseline")
    bench.add_argument("--avx2", action="store_true", help="simulate a processor without AVX-512, on both sides")
    bench.add_argument("--profile", action="store_true", help="also show where the time goes; needs py-spy")
    bench.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _add_run_options(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    add = parser.add_argument
    add("--data", type=_path, metavar="DIR", help="MNIST's files, or the output of `actlib prep`")
    add("--out", type=_path, metavar="DIR", help="default: runs/<table>, or runs/<table>-quick")
    add("--quick", action="store_true", help="a short check on data that is at hand")
    add("--only", metavar="ROW[,ROW]", help="these rows alone")
    add("--activations", metavar="NAME[,NAME]", help="other activations than the paper's; your own as FILE.py:NAME")
    add("--seeds", default="0", metavar="0,1,2", help="default: 0")
    add("--epochs", metavar="N", help="default: 100, or 10 a stage for eeg")
    add("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help="any other setting")
    add("--tune", action="store_true", help="judge each row at its own best learning rate")
    add("--rates", metavar="RATE[,RATE]", help="as --tune, but try these learning rates alone")
    return _add_machine_options(parser)


def _add_suite_options(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    add = parser.add_argument
    add("--activations", metavar="NAME[,NAME]", help=f"rows beside {BASELINE} ({ACTIVATIONS}); yours as FILE.py:NAME")
    add("--tasks", metavar="TASK[,TASK]", help=f"default: {','.join(TASKS)}")
    add("--data", type=_path, metavar="DIR", help="holds California housing and Tiny Shakespeare (default: fetch them)")
    add("--out", type=_path, metavar="DIR", help="default: runs/suite, or runs/suite-quick")
    add("--quick", action="store_true", help="a short, untuned check that needs no download")
    add("--seeds", metavar="0,1,2", help="default: five, or two with --quick")
    add("--epochs", metavar="N", help="for every task (default: each task's own)")
    return _add_machine_options(parser)


def _add_machine_options(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    add = parser.add_argument
    add("--precision", choices=["float32", "bfloat16"], help="default: float32")
    add("--jobs", type=_count, metavar="N", help="runs at a time (default: what the cores, GPUs and memory allow)")
    add("--shard", default="1/1", metavar="I/N", help="train the Ith of N shares of the runs, counting from 1")
    add("--slurm", action="extend", nargs="*", metavar="KEY=VALUE", help="send the runs to Slurm as a job array")
    add("--dry-run", action="store_true", help="list the runs and estimate their cost")
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)
