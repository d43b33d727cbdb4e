import csv
import dataclasses
import hashlib
import json
import math
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pooch
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import _california_housing, fetch_california_housing

import actlib
from actlib.errors import UserError
from actlib.experiments.suite import TASKS, conv, deep, field, language, load_task, schedule, sources
from actlib.own.data import OwnData

TEXT = "First line of a play.\nSecond line.\n"
LEARNT = """
import tensorflow as tf

def mine(x, a):
    return x * tf.sigmoid(a * x)

mine_parameters = {"a": 1.0}
"""


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """The folder of a local server, which stands in for both hosts in every test. TEXT stands in for Shakespeare."""
    (folder := tmp_path / "served").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    play = {"url": f"{address}/input.txt", "sha256": hashlib.sha256(TEXT.encode()).hexdigest()}
    monkeypatch.setattr(sources, "SHAKESPEARE", dataclasses.replace(sources.SHAKESPEARE, **play))
    monkeypatch.setattr(sources, "CALIFORNIA", dataclasses.replace(sources.CALIFORNIA, url=f"{address}/houses"))
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


PUBLISHED = sources.CALIFORNIA, sources.SHAKESPEARE


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    """Made-up districts in the published archive's form, and what scikit-learn reads from that archive."""
    folder = tmp_path_factory.mktemp("houses")
    totals = np.random.default_rng(0).integers(1, 5000, (20_640, 9)) * [-1, *[1] * 8]
    np.savetxt(folder / "cal_housing.data", totals, "%f", ",")
    with tarfile.open(folder / "cal_housing.tgz", "w:gz", compresslevel=1) as archive:
        archive.add(folder / "cal_housing.data", "CaliforniaHousing/cal_housing.data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_california_housing, "_fetch_remote", lambda *_, **__: folder / "cal_housing.tgz")
        patch.setattr(_california_housing, "remove", lambda _: None)
        table = fetch_california_housing(data_home=folder, as_frame=True).frame
    table.to_csv(folder / "california_housing.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1})
    table.to_csv(folder / "california_housing.csv", encoding="utf-8-sig", lineterminator="\r\n")
    return folder, table


def test_california_is_fetched_from_where_scikit_learn_gets_it():
    assert (PUBLISHED[0].url, PUBLISHED[0].sha256) == _california_housing.ARCHIVE[1:]


@pytest.mark.parametrize("name", sources.CALIFORNIA.names)
def test_every_form_of_california_reads_as_in_scikit_learn(name, houses, tmp_path):
    (tmp_path / "data/below").mkdir(parents=True)
    (tmp_path / "data/below" / name).write_bytes((houses[0] / name).read_bytes())
    pd.testing.assert_frame_equal(sources.california(tmp_path / "data"), houses[1].astype("float32"), check_exact=True)


@pytest.mark.parametrize("name", sources.CALIFORNIA.names)
def test_a_cut_file_is_refused_by_name(name, houses, tmp_path):
    (tmp_path / name).write_bytes((houses[0] / name).read_bytes()[:200_000])
    with pytest.raises(UserError, match=f"{name} is not California housing: ") as refusal:
        sources.california(tmp_path)
    assert "\n" not in str(refusal.value)


def test_the_text_is_found_among_namesakes_and_as_windows_saves_it(tmp_path):
    for name, text in {"a": "Another text.", "b": TEXT}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "input.txt").write_text(text, "utf-8-sig", newline="\r\n")
    assert sources.shakespeare(tmp_path) == TEXT
    with pytest.raises(UserError, match="another checksum"):
        sources.shakespeare(tmp_path / "a")


def test_the_real_files_are_read(real, monkeypatch):
    monkeypatch.setattr(sources, "SHAKESPEARE", PUBLISHED[1])
    assert len(sources.shakespeare(real / "text")) == 1_115_394
    assert sources.california(real / "tabular").MedHouseVal[0] == pytest.approx(4.526)


def test_a_download_is_checked_and_kept(served, tmp_path):
    (served / "input.txt").write_text("A login page.")
    with pytest.raises(UserError, match="checksum is wrong"):
        sources.shakespeare(None)
    assert list((tmp_path / "cache").iterdir()) == []
    (served / "input.txt").write_bytes(TEXT.encode())
    assert sources.shakespeare(None) == TEXT
    (served / "input.txt").unlink()
    assert sources.shakespeare(None) == TEXT


def test_the_archive_is_read_as_it_is_fetched(served, houses, monkeypatch):
    (served / "houses").write_bytes(archive := (houses[0] / "cal_housing.tgz").read_bytes())
    checked = dataclasses.replace(sources.CALIFORNIA, sha256=hashlib.sha256(archive).hexdigest())
    monkeypatch.setattr(sources, "CALIFORNIA", checked)
    np.testing.assert_allclose(sources.california(None), houses[1], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--tasks", "cnov"], "Did you mean 'conv'?"),
        (["--tasks", "field,language"], "Tiny Shakespeare could not be fetched"),
        (["--data", "nowhere"], "nowhere is not a folder"),
        (["--data", "served"], "California housing is not in or below served"),
        (["--epochs", "0"], "epochs must be a whole number"),
        (["--seeds", "five"], "--seeds takes whole numbers"),
        (["--activations", "gone.py:mine"], "there is no file gone.py"),
        (["--quick", "--activations", "gleu"], "Unknown activation 'gleu'"),
    ],
)
def test_a_mistake_gets_one_line_before_anything_is_trained(cli, tmp_path, options, cause):
    lines = cli("suite", *options, status=2).err.splitlines()
    assert len(lines) == 1 and cause in lines[0]
    assert not (tmp_path / "runs").exists()


def test_a_users_report_is_not_overwritten(cli, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "would be overwritten" in cli("suite", "--quick", "--out", ".", status=2).err


@given(st.integers(400, 3000))
def test_the_splits_of_a_text_follow_one_another_and_share_no_character(length):
    # Every character is another, so that its number is its place.
    x, y = language.windows("".join(map(chr, range(1000, 1000 + length))))
    assert (y == x + 1).all()
    train, eva, test = OwnData.read((x, y), None, None, 32, None, True).splits.values()
    assert train.y.max() < eva.x.min() and eva.y.max() < test.x.min()


def test_the_transformer_cannot_see_the_character_that_it_predicts():
    model = language.build(actlib.maker("swiglu"), 10)
    x = np.zeros((2, language.CONTEXT), "int32")
    x[1, 9:] = 5
    same, changed = np.asarray(model(x))
    np.testing.assert_allclose(same[:9], changed[:9], atol=1e-6)
    assert np.abs(same[9] - changed[9]).max() > 0.01


def test_a_gated_row_has_as_many_weights():
    plain, gated = (language.build(actlib.maker(row), 65).count_params() for row in ("relu", "swiglu"))
    assert gated == pytest.approx(plain, rel=0.005)


def test_the_bigram_loss_is_that_of_a_known_chain():
    # Each character stays with a chance of 0.9.
    text = "".join("ab"[turns % 2] for turns in np.cumsum(np.random.default_rng(0).random(200_000) < 0.1))
    entropy = -0.9 * math.log(0.9) - 0.1 * math.log(0.1)
    assert language.bigram_loss(*language.windows(text)) == pytest.approx(entropy, abs=0.015)


def test_sirens_factor_cancels_for_relu_and_stays_for_sine():
    assert field.growth(actlib.maker("relu")) == pytest.approx(field.SPREAD, rel=0.01)
    # The mean square of sin(z) is (1 - exp(-2)) / 2 for a standard normal z, and 1/2 for a wide one.
    assert field.growth(actlib.maker("sine")) == pytest.approx((1 - math.exp(-2)) ** -0.5, rel=0.02)


@pytest.mark.parametrize(("task", "count"), [(deep, 24), (conv, 5), (field, 3)])
def test_each_place_has_a_learnt_activation_of_its_own(task, count):
    plain, learnt = (task.build(actlib.maker(row)).count_params() for row in ("relu", "prelu"))
    assert learnt - plain == count


def test_mnist_1d_is_split_as_published():
    assert [len(y) for _, y in sources.mnist_1d()] == [3500, 500, 1000]


def test_the_rate_peaks_early_and_ends_at_zero():
    rate = schedule.annealed_adam(0.01, 1000, 100, 20).get_config()["learning_rate"]["config"]
    assert (rate["warmup_steps"], rate["decay_steps"], rate["warmup_target"], rate["alpha"]) == (10, 190, 0.01, 0)


@pytest.mark.parametrize("name", TASKS)
def test_the_options_reach_compare(cli, monkeypatch, name):
    calls = []
    monkeypatch.setattr(actlib, "compare", lambda *_, **options: calls.append(options))
    options = ["--tasks", name, "--quick", "--seeds", "3,4", "--jobs", "1", "--shard", "2/3", "--slurm", "time=5"]
    assert "actlib report runs/suite-quick" in cli("suite", *options).err
    (call,) = calls
    assert (call["seeds"], call["jobs"], call["shard"], call["slurm"]) == ([3, 4], 1, (2, 3), {"time": "5"})
    assert call["epochs"] < load_task(name).EPOCHS
    assert call.get("ordered", False) == (name == "language")


def test_a_dry_run_lists_five_tuned_seeds_and_writes_nothing(cli, tmp_path):
    reply = cli("suite", "--tasks", "field", "--activations", "relu", "--dry-run")
    assert "5 of 5 runs to train, after 10 or more trials" in reply.err
    assert "relu/seed4" in reply.out
    assert not (tmp_path / "runs").exists()


def test_a_quick_suite_takes_a_users_row_and_grows(cli, tmp_path):
    (tmp_path / "my.py").write_text(LEARNT)
    options = ["suite", "--quick", "--seeds", "0", "--epochs", "1", "--jobs", "1", "--out", "out"]
    cli(*options, "--tasks", "tabular", "--activations", "my.py:mine")
    first = (tmp_path / "out/tabular/relu/seed0/result.json").stat().st_mtime_ns
    reply = cli(*options, "--tasks", "language,tabular", "--activations", "swiglu")

    assert (tmp_path / "out/tabular/relu/seed0/result.json").stat().st_mtime_ns == first
    assert "Quick check" in reply.out and reply.out.count("a stand-in for") >= 2
    with (tmp_path / "out/table.csv").open() as file:
        lines = {(line["row"], line["task"]): line for line in csv.DictReader(file)}
    assert (lines["swiglu", "tabular"]["standing"], lines["swiglu", "tabular"]["rank"]) == ("not run", "")
    assert lines["swiglu", "language"]["against"] == lines["mine", "tabular"]["against"] == "relu"
    commands = json.loads((tmp_path / "out/tabular/study.json").read_text())["commands"]
    assert commands[0] == f"actlib {' '.join(options)} --tasks tabular --activations my.py:mine"
