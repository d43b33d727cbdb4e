"""`actlib run` as a user meets it, on a small MLP."""

import contextlib
import json
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image

from actlib.devices import Device
from actlib.study.runner import Share

ROWS = ["relu", "gelu", "poly2"]
SCRIPT = Path(__file__).parents[2] / "experiments/table2_mlp_activations.py"


@pytest.fixture(scope="module")
def options(digits):
    return ["--data", digits, "--activations", ",".join(ROWS), "--epochs", 12, "--set", "widths=64-32", "--jobs", 2]


@pytest.fixture(scope="module")
def finished(options, python, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "table2"
    return out, python(SCRIPT, *options, "--out", out)


def start(*arguments):
    command = [sys.executable, "-m", "actlib", *map(str, arguments)]
    # A shell's background job inherits an order to ignore Ctrl-C, and a test run may be one.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, before)
    return process


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def numbers(out):
    return [pd.read_csv(out / row / "seed0/history.csv").drop(columns="seconds").to_dict() for row in ROWS]


def test_a_table_prints_its_scores_and_writes_the_documented_files(finished):
    out, reply = finished
    table = pd.read_csv(out / "table.csv")
    assert list(table) == ["row", "metric", "paper", "mean", "low", "high", "seeds", "diverged"]
    assert table.paper.isna().all()  # These digits are not the paper's data.
    for row, score in table.query("metric == 'test_accuracy'")[["row", "mean"]].to_numpy():
        assert score > 80
        assert any(line.split()[:1] == [row] and f"{score:.2f}" in line for line in reply.out.splitlines())
    assert {"table.md", "table.tex", "report.html", "figures"} <= {file.name for file in out.iterdir()}
    names = {file.name.split(".tfevents")[0] for file in (out / "gelu/seed0").iterdir()} - {".lock"}
    assert names == {"result.json", "history.csv", "best.keras", "events.out"}
    assert "tensorflow" not in reply.err.lower()


def test_predict_reproduces_the_test_score_from_pictures_in_a_new_process(finished, digits, python, tmp_path):
    with np.load(digits) as data:
        images, labels = data["x_test"], data["y_test"]
    for index, image in enumerate(images):
        Image.fromarray(255 - image if index % 2 else image).save(tmp_path / f"{index}.png")
    run = finished[0] / "poly2/seed0"
    reply = python("-m", "actlib", "predict", run, *(f"{index}.png" for index in range(len(images))), cwd=tmp_path)
    guesses = [int(line.split(",")[1]) for line in reply.out.splitlines()[1:]]
    assert 100 * np.mean(guesses == labels) == pytest.approx(
        json.loads((run / "result.json").read_text())["metrics"]["test_accuracy"], abs=1e-3
    )
    assert reply.err == ""


def test_after_every_kind_of_stop_the_command_ends_with_the_same_numbers(finished, options, tmp_path):
    moments = random.Random(0)
    for stop, status in [(signal.SIGKILL, -9), (signal.SIGINT, 130), ("workers", 1)]:
        before = set(tmp_path.glob("*/seed0/events.*"))
        command = start("run", "table2", *options, "--out", tmp_path)
        until(
            lambda before=before: any(f.stat().st_size > 2000 for f in set(tmp_path.glob("*/seed0/events.*")) - before)
        )
        workers = command.children()
        time.sleep(moments.uniform(0, 0.05))
        if stop == "workers":
            while command.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    for worker in command.children():
                        worker.kill()
                time.sleep(0.2)
        else:
            command.send_signal(stop)
        assert "Traceback" not in command.communicate()[1]
        assert command.returncode == status
        until(lambda workers=workers: not any(w.is_running() and w.status() != "zombie" for w in workers), 10)

    # Two commands at once finish the rest.
    commands = [start("run", "table2", *options, "--out", tmp_path) for _ in range(2)]
    assert [(command.communicate()[1], command.returncode)[1] for command in commands] == [0, 0]
    assert numbers(tmp_path) == numbers(finished[0])
    assert not list(tmp_path.glob("*/seed0/checkpoint"))


def test_other_settings_or_data_are_refused_by_name(cli, finished, options):
    assert "epochs is 12, not 3" in cli("run", "table2", *options, "--epochs", 3, "--out", finished[0], status=2).err
    assert "the experiment is table2" in cli("run", "table1", *options, "--out", finished[0], status=2).err


def test_runs_whose_study_file_is_gone_are_not_taken_for_new_ones(cli, finished, options, tmp_path):
    shutil.copytree(finished[0], tmp_path / "out", ignore=shutil.ignore_patterns("study.json"))
    assert "no study.json tells what made it" in cli("run", "table2", *options, "--out", "out", status=2).err


def test_more_rows_are_welcome_and_only_they_are_trained(cli, finished, options, tmp_path):
    shutil.copytree(finished[0], tmp_path / "out")
    before = (tmp_path / "out/relu/seed0/best.keras").stat().st_mtime_ns
    (tmp_path / "mine.py").write_text(
        "import tensorflow as tf\ndef wild(x): return tf.exp(tf.exp(9 * x))\ndef tame(x): return tf.atan(x)\n"
    )
    reply = cli(
        "run", "table2", *options, "--activations", "relu,mine.py:wild,mine.py:tame", "--jobs", 1, "--out", "out"
    )
    assert "2 of 3 runs to train" in reply.err
    assert (tmp_path / "out/relu/seed0/best.keras").stat().st_mtime_ns == before
    table = pd.read_csv(tmp_path / "out/table.csv").query("metric == 'test_accuracy'").set_index("row")
    assert table.diverged.to_dict() == {"relu": 0, "gelu": 0, "poly2": 0, "wild": 1, "tame": 0}
    assert "Register it first" in cli("predict", "out/tame/seed0", "out/figures/cost.png", status=2).err
    assert "cost.png," in cli("predict", "out/tame/seed0", "out/figures/cost.png", "--activations", "mine.py:tame").out

    (tmp_path / "mine.py").write_text("def tame(x): return x\n")
    error = cli("run", "table2", *options, "--activations", "mine.py:tame", "--out", "out", status=2).err
    assert "the activation has changed for tame" in error
    predict = "predict", "out/tame/seed0", "out/figures/cost.png", "--activations", "mine.py:tame"
    assert "another function of the name tame" in cli(*predict, status=2).err


def test_a_shard_sent_through_submitit_is_merged_by_report(cli, python, finished, options, tmp_path):
    shutil.copytree(finished[0], tmp_path / "all/here")
    python(
        SCRIPT, *options, "--seeds", 1, "--shard", "2/3", "--slurm", "cluster=local", "--out", tmp_path / "all/there"
    )
    until(lambda: list(tmp_path.glob("all/there/slurm/*/*_result.pkl")))
    assert "2 of 6 runs are missing (relu/seed1, poly2/seed1)" in cli("report", "all").out


def test_given_rates_are_the_only_ones_tried_and_the_best_on_eva_is_trained(cli, digits, tmp_path):
    options = ["--data", digits, "--only", "16", "--epochs", 2, "--jobs", 1, "--out", "out"]
    reply = cli("run", "table2", *options, "--rates", "1e-7, 0.01")
    printed = " ".join(reply.out.split())
    assert "after 4 trials" in reply.err
    assert "found on eva among 1e-07 and 0.01." in printed
    tried = {folder.name.partition("-seed")[0] for folder in (tmp_path / "out/16/trials").iterdir()}
    assert tried == {"rate1e-07", "rate0.01"}
    assert json.loads((tmp_path / "out/16/seed0/result.json").read_text())["learning_rate"] == 0.01
    assert "Not the paper's protocol: epochs 2, learning rates tuned." in printed


def test_a_dry_run_lists_the_runs_and_writes_nothing(cli, options, tmp_path):
    printed = cli("run", "table2", *options, "--seeds", "0,1", "--dry-run").out
    assert all(word in printed for word in ("relu/seed0", "poly2/seed1", "Device:", "Time:", "Disk:"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("table3", "table2"),
        ("table2 --epoks 3", "Unknown option --epoks"),
        ("table2 --epochs 0", "epochs must be a whole number from 1"),
        ("table2 --set lr=1", "learning_rate"),
        ("table2 --set l2=nan", "l2 must be a number"),
        ("table2 --set init=he", "lecun"),
        ("table2 --seeds 0-4", "as in 0,1,2"),
        ("table2 --rates 0.1,fast", "as in 0.001,0.01"),
        ("table2 --rates 0", "numbers above 0"),
        ("table2 --shard 0/2", "from 1 to N"),
        ("table2 --data nowhere", "nowhere does not exist"),
        ("table2 --activations mine.py", "mine.py:mish"),
        ("table2 --activations gleu --data DIGITS", "Did you mean 'gelu'"),
        ("table1 --only 512x256 --data DIGITS", "as in 512-256-128"),
        ("table6", "actlib prep audio"),
        ("eeg --data .", "actlib prep zuco"),
    ],
)
def test_a_mistake_gets_one_line_with_the_fix(cli, digits, arguments, message):
    (line,) = cli(
        "run", *(digits if word == "DIGITS" else word for word in arguments.split()), status=2
    ).err.splitlines()
    assert message in line


def test_a_folder_with_the_users_own_report_is_refused(cli, options, tmp_path):
    (tmp_path / "table.csv").write_text("mine")
    assert "table.csv is not from actlib" in cli("run", "table2", *options, "--out", ".", status=2).err


@pytest.mark.parametrize(
    ("runs", "memory", "gpus", "jobs", "expected"),
    [
        (20, 2, 0, None, (8, 1)),
        (2, 2, 0, None, (2, 4)),
        (20, 10, 0, None, (2, 4)),
        (20, 2, 4, None, (4, 2)),
        (20, 2, 0, 1, (1, 8)),
    ],
)
def test_workers_fit_the_cores_the_memory_and_the_gpus(monkeypatch, runs, memory, gpus, jobs, expected):
    monkeypatch.setattr("actlib.hardware.cores", lambda: 8)
    monkeypatch.setattr("actlib.hardware.memory", lambda: 32)
    share = Share.of(runs, memory, gpus, jobs)
    assert (share.jobs, share.threads) == expected


def test_tensorboard_has_scalars_histograms_and_hparams(finished):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "tensorboard.main",
        "--logdir",
        finished[0],
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]

    def tags(plugin):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/data/plugin/{plugin}") as reply:
                return json.load(reply)
        except OSError:
            return {}

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as board:
        try:
            until(lambda: all("accuracy/test" in tags("scalars/tags").get(f"{row}/seed0", {}) for row in ROWS))
            figures = [f"{name}/activation2" for name in ("dead", "saturated", "mean", "variance", "gradient_norm")]
            assert {"loss/train", "loss/eva", "accuracy/eva", *figures} <= set(tags("scalars/tags")["gelu/seed0"])
            assert {"outputs/activation1", "weights/mlp/hidden1/kernel"} <= set(tags("histograms/tags")["gelu/seed0"])
            assert {"row", "seed"} <= {info["name"] for info in tags("hparams/experiment?request={}")["hparamInfos"]}
        finally:
            board.terminate()


def test_a_model_that_holds_code_is_not_loaded(cli, finished, tmp_path):
    shutil.copytree(finished[0] / "relu/seed0", tmp_path / "run")
    keras.Sequential([keras.Input((28, 28)), keras.layers.Lambda(lambda x: x)]).save(tmp_path / "run/best.keras")
    assert "holds code" in cli("predict", "run", finished[0] / "figures/cost.png", status=2).err


def test_bfloat16_trains_and_warns_where_the_processor_lacks_it(cli, monkeypatch, options, tmp_path):
    monkeypatch.setattr("actlib.study.runner._survey", lambda _: Device(0, "an old CPU", ("this processor",)))
    first, second, *_ = cli("run", "table2", *options, "--only", "gelu", "--precision", "bfloat16").err.splitlines()
    assert "an old CPU" in first
    assert "no bfloat16" in second
    run = tmp_path / "runs/table2/gelu/seed0"
    assert json.loads((run / "result.json").read_text())["metrics"]["test_accuracy"] > 80
    assert keras.saving.load_model(run / "best.keras").get_layer("hidden1").compute_dtype == "bfloat16"
