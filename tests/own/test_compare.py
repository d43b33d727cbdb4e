"""`actlib.compare` from end to end, with its workers."""

import json
import re
import time
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.datasets import load_digits

import actlib

X = np.random.default_rng(0).normal(size=(200, 3)).astype("float32")
Y = (X[:, 0] > 0).astype("int64")


def dataset():
    return tf.data.Dataset.from_tensor_slices((X, Y))


def test_the_manuals_first_example_gives_a_tuned_verdict_and_resumes_in_a_new_process(python, tmp_path):
    page = (Path(__file__).parents[2] / "docs/your-model.md").read_text()
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    assert len(code.splitlines()) < 15
    (tmp_path / "mine.py").write_text(code)
    printed = python("mine.py", cwd=tmp_path).out
    assert "on this evidence" in printed
    assert "its own best learning rate" in printed
    out = tmp_path / "runs/diabetes"
    table = pd.read_csv(out / "table.csv").query("metric == 'test_rmse'")
    assert table.row.tolist() == ["relu", "gelu", "ripple"]
    assert (table["mean"] < 70).all()  # Guessing the mean gives 77.
    assert "python mine.py" in (out / "report.html").read_text()
    assert {"learning_rates.png", "learnt_shapes.png"} <= {file.name for file in (out / "figures").iterdir()}
    trials = [json.loads(file.read_text()) for file in out.glob("*/trials/*/result.json")]
    assert len(trials) >= 30
    assert not any(name.startswith("test_") for trial in trials for name in trial["metrics"])

    assert "all runs are finished" in python("mine.py", cwd=tmp_path).err
    alone = "import keras, sys; print(keras.saving.load_model('best.keras').output_shape, 'actlib' in sys.modules)"
    assert python("-c", alone, cwd=tmp_path).out == "(None, 1) False\n"


def test_an_edit_is_refused_with_out_and_gets_a_new_folder_without(tmp_path, monkeypatch):
    def compare(shift, rows=("prelu",), **options):
        def build(activation):
            moved = keras.layers.Lambda(lambda x: x + (shift if activation.name == "prelu" else 0))
            return keras.Sequential([moved, keras.layers.Dense(8, activation()), keras.layers.Dense(1)])

        return actlib.compare(
            build,
            dataset().skip(60).shuffle(200).batch(20),
            validation_data=dataset().take(60),
            activations=rows,
            seeds=[0],
            tune=False,
            metric=keras.metrics.AUC(),
            optimizer=keras.optimizers.RMSprop(0.05),
            name="<mine>",
            **options,
        )

    monkeypatch.chdir(tmp_path)
    result = compare(0)
    assert result.table.set_index("metric")["mean"]["test_auc"] > 0.95
    assert (result.best, result.learning_rates) == ("prelu", {"prelu": 0.05})
    assert "<table>" in result._repr_html_()
    assert "<mine>" in repr(result)
    # The edit touches only a row that this call does not ask for.
    with pytest.raises(ValueError, match="the model or its loss has changed for prelu"):
        compare(0.5, ["elu"], out="runs/compare")
    assert compare(0.5).report == Path("runs/compare-2/report.html")


def test_tuning_through_submitit_turns_the_verdict_on_sigmoid(tmp_path):
    def build(activation):
        hidden = [keras.layers.Dense(64, activation()) for _ in range(2)]
        return keras.Sequential([keras.layers.Rescaling(1 / 16), *hidden, keras.layers.Dense(10)])

    x, y = load_digits(return_X_y=True)
    options = {"activations": ["sigmoid"], "seeds": [0], "tune": [0.001, 0.03], "out": tmp_path}
    # This shard has the run and two of the four trials, so the run has to train the others itself.
    actlib.compare(build, (x, np.array(list("abcdefghij"))[y]), slurm={"cluster": "local"}, shard=(1, 3), **options)
    deadline = time.monotonic() + 200
    while len(list(tmp_path.glob("slurm/*/*_result.pkl"))) < 3:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    result = json.loads((tmp_path / "sigmoid/seed0/result.json").read_text())
    assert (result["learning_rate"], result["metrics"]["test_accuracy"] > 93) == (0.03, True)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X, Y[:-1]), {}, "x has 200 examples but y has 199"),
        ((np.where(np.arange(200)[:, None] == 7, np.nan, X), Y), {}, "NaN .* position 7"),
        ((X, pd.Series([None, *Y[1:]], dtype="Int64")), {}, "y of data has NaN"),
        ((X, pd.Series([None, *"ab" * 99, "a"])), {}, "y of data has NaN"),
        ((pd.DataFrame({"age": Y, "town": "007"}), Y), {}, "town"),
        ((X[:3], Y[:3]), {}, "too few"),
        ((X, Y, -(X[:, 0] ** 2)), {}, "below 0"),
        (X, {}, r"\(x, y\)"),
        (lambda: dataset().repeat(), {}, "never ends"),
        (lambda: dataset().map(lambda x, y: (x / 0, y)), {}, "NaN"),
        (lambda: dataset().shuffle(200).take(100), {}, "other examples on every pass"),
        (lambda: tf.data.Dataset.from_tensor_slices((X, X)), {}, "may or may not be a batch"),
        (lambda: tf.data.Dataset.from_tensor_slices((X, X)).batch(4).unbatch(), {}, "may or may not be a batch"),
        (lambda: dataset().shuffle(200), {"ordered": True}, "fixed order"),
        ((X, Y), {"test_data": (X, Y)}, "200 of the 200 test examples are also in the training data"),
        ((X, Y), {"groups": Y[:5]}, "one value for each of the 200"),
        ((X, Y), {"groups": np.zeros(200)}, "too few groups"),
        ((X, Y), {"tune": [0]}, "learning rates above 0"),
        ((X, Y), {"seeds": 5}, "Seeds are a list"),
        ((X, Y), {"activations": ["isrlu(2)"]}, "KEY=VALUE"),
        ((X, Y), {}, "must return a Keras 3 model"),
    ],
)
def test_a_mistake_is_refused_before_any_training(tmp_path, data, options, message):
    with pytest.raises(ValueError, match=message):
        actlib.compare(lambda activation: None, data, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
