"""Folders that actlib 0.1 itself wrote open, report, predict and resume.

format1.zip has them without their figures, TensorBoard files and prepared data, and without the EEG model, which is
3 MB. `whole` and `cut` are from one command, which was killed in the second; so are `eeg-whole` and `eeg-cut`.
"""

import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_diabetes, load_digits

import actlib

TABLE = ["run", "table2", "--data", "digits.npz", "--activations", "relu,poly2", "--epochs", 30, "--set", "widths=12"]
EEG_SETTINGS = "frozen_stage=true dropout=0.1 max_tokens=12 beams=2 layers=1 width=16 feed_forward=16 batch_size=64"
EEG = ["run", "eeg", "--quick", "--only", "poly3", "--epochs", 1, "--set", *EEG_SETTINGS.split()]


@pytest.fixture(autouse=True)
def released(tmp_path):
    zipfile.ZipFile(Path(__file__).with_name("format1.zip")).extractall(tmp_path)
    x, y = load_digits(return_X_y=True)
    x, y = (x.reshape(-1, 8, 8) * 15).astype("uint8"), y.astype("uint8")
    np.savez(tmp_path / "digits.npz", x_train=x[:1500], y_train=y[:1500], x_test=x[1500:], y_test=y[1500:])
    return x[1500:], y[1500:]


@pytest.mark.parametrize("folder", ["whole", "compare", "eeg-whole"])
def test_a_report_has_the_means_that_the_release_gave(cli, tmp_path, folder):
    before, files = pd.read_csv(tmp_path / folder / "table.csv"), (tmp_path / folder).rglob("*.json")
    stored = {file: file.read_bytes() for file in files}
    cli("report", folder)
    after = pd.read_csv(tmp_path / folder / "table.csv")
    pd.testing.assert_frame_equal(after[["row", "metric", "mean", "seeds"]], before[["row", "metric", "mean", "seeds"]])
    assert {file: file.read_bytes() for file in stored} == stored


def test_a_model_loads_and_predicts_with_its_stored_score(cli, released, tmp_path):
    (x, y), run = released, tmp_path / "whole/poly2/seed0"
    guesses = np.argmax(keras.saving.load_model(run / "best.keras")(x), 1)
    stored = json.loads((run / "result.json").read_text())["metrics"]["test_accuracy"]
    assert 100 * np.mean(guesses == y) == pytest.approx(stored, abs=1e-3)
    Image.fromarray(x[0]).save(tmp_path / "digit.png")
    assert cli("predict", run, "digit.png").out.splitlines()[1].split(",")[1] == str(guesses[0])


def test_a_table_goes_on_from_its_checkpoints_and_takes_more_seeds(cli, tmp_path):
    assert "4 of 4 runs to train" in cli(*TABLE, "--seeds", "0,1", "--out", "cut").err
    for row in ("relu", "poly2"):
        resumed, unbroken = (pd.read_csv(tmp_path / out / row / "seed0/history.csv") for out in ("cut", "whole"))
        assert resumed.eva_loss.tolist() == pytest.approx(unbroken.eva_loss.tolist(), rel=1e-3)
        assert resumed.seconds[0] > 0 and resumed.eva_loss[0] == unbroken.eva_loss[0]  # It was not trained again.
    assert "epochs is 30, not 3" in cli(*TABLE, "--epochs", 3, "--out", "whole", status=2).err


def test_an_eeg_run_goes_on_with_the_recipe_that_it_began_with(cli, tmp_path):
    assert "init is glorot, not pytorch" in cli(*EEG, "init=pytorch", "--out", "eeg-cut", status=2).err
    assert "no_repeat_ngram=0" in cli(*EEG, "--out", "eeg-cut").err
    resumed, unbroken = (pd.read_csv(tmp_path / out / "poly3/seed0/history.csv") for out in ("eeg-cut", "eeg-whole"))
    assert resumed.eva_loss.tolist() == pytest.approx(unbroken.eva_loss.tolist(), rel=1e-4)


def test_an_old_comparison_is_never_added_to(tmp_path):
    def build(activation):
        return keras.Sequential([keras.layers.Dense(4, activation()), keras.layers.Dense(1)])

    before = (tmp_path / "compare/study.json").read_bytes()
    with pytest.raises(ValueError, match=r"actlib 0\.1 did not record enough"):
        actlib.compare(build, load_diabetes(return_X_y=True), activations=["elu"], out=tmp_path / "compare")
    assert (tmp_path / "compare/study.json").read_bytes() == before
    assert keras.saving.load_model(tmp_path / "compare/prelu/seed1/best.keras")(np.ones((3, 10))).shape == (3, 1)
