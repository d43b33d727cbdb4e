import json
import os
from itertools import product

import numpy as np
import pytest

from tests.data_prep.audio_files import manifest, noise, records, save, splits


@pytest.fixture
def arrays(tmp_path):
    """Spectrograms of 12 bands in class folders. One class is loud in the upper ones."""
    random, made = np.random.default_rng(0), {}
    for label, index in product(("high", "flat"), range(5)):
        values = random.normal(-8, 2, (12, 5 + 6 * index)).astype("float32")
        values[4:] += 20 * (label == "high")
        (tmp_path / "src" / label).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "src" / label / f"{index}.npy", values)
        made[f"{label}/{index}.npy"] = values
    return made


def test_patches_are_the_arrays_own_values_however_they_were_saved(cli, arrays, tmp_path):
    forms = [lambda x: x[None], lambda x: x[..., None], np.asfortranarray, lambda x: x.astype(">f8")]
    for (name, values), form in zip(arrays.items(), forms, strict=False):
        np.save(tmp_path / "src" / name, form(values))
    cli("prep", "audio", "src", "out", "--frames", 8)
    found = records(tmp_path / "out")
    assert manifest(tmp_path / "out")["settings"] == {"bands": 12, "frames": 8}
    assert len(found["patch"]) == 2 * (1 + 1 + 2 + 2 + 3)
    for patch, clip, index in zip(found["patch"], found["clip"], found["index"], strict=True):
        values = arrays[clip.decode()]
        padded = np.hstack([values, np.full((12, 8), values.min())])
        np.testing.assert_array_equal(np.frombuffer(patch, "<f4").reshape(12, 8), padded[:, 8 * index :][:, :8])


def test_all_bad_arrays_are_listed(cli, arrays, tmp_path):
    folder = tmp_path / "src/flat"
    bad = {
        "infinite": (np.full((12, 9), -np.inf), "not finite"),
        "turned": (np.ones((30, 12)), "transposed"),
        "wave": (np.ones(100), "shape (100,)"),
        "complex": (np.ones((12, 9), complex), "complex128"),
        "pickled": (np.array([{}]), "Python objects"),
        "cut": (np.ones((12, 90)), "cut short"),
    }
    for name, (values, _) in bad.items():
        np.save(folder / name, values)
    os.truncate(folder / "cut.npy", 500)
    lines = dict(line.split(".npy: ") for line in cli("prep", "audio", "src", "out", status=2).err.splitlines()[1:])
    assert [name for name, (_, reason) in bad.items() if reason not in lines[f"  flat/{name}"]] == []
    cli("prep", "audio", "src", "out", "--skip-bad", "--frames", 8)
    assert splits(tmp_path / "out").keys() == arrays.keys()


def test_what_does_not_fit_spectrograms_is_refused(cli, arrays, tmp_path):
    assert "--hop is for sound" in cli("prep", "audio", "src", "out", "--hop", 256, status=2).err
    assert "same 128 bands" in cli("prep", "audio", "src", "out", "--bands", 128, status=2).err
    lines = [f"src/{name},{name[:4]}" for name in arrays]
    (tmp_path / "list.csv").write_text("\n".join(["filename,label", *lines, "a.wav,flat"]))
    assert "Keep to one kind" in cli("prep", "audio", "list.csv", "out", status=2).err
    for name, values in arrays.items():
        np.save(tmp_path / "src" / name, values.T)
    assert "transposed" in cli("prep", "audio", "src", "out", "--skip-bad", status=2).err


def test_a_run_on_spectrograms_predicts_as_it_was_tested(cli, arrays, tmp_path):
    cli("prep", "audio", "src", "out", "--frames", 8)
    cli(
        "run",
        "table6",
        "--data",
        "out",
        "--only",
        "relu",
        "--epochs",
        8,
        "--set",
        "batch_size=4",
        "learning_rate=0.001",
        "--out",
        "runs",
    )
    result = json.loads((tmp_path / "runs/relu/seed0/result.json").read_text())
    assert result["metrics"]["test_accuracy"] == 100
    tested = [name for name, split in splits(tmp_path / "out").items() if split == "test"]
    lines = cli("predict", "runs/relu/seed0", *(f"src/{name}" for name in tested)).out.splitlines()[1:]
    assert [line.split(",")[1] for line in lines] == [name[:4] for name in tested]
    np.save(tmp_path / "tall.npy", np.ones((40, 20)))
    assert "40 bands, not 12" in cli("predict", "runs/relu/seed0", "tall.npy", status=2).err
    sound = save(tmp_path / "a.wav", noise(500))
    assert "spectrograms of 12 bands" in cli("predict", "runs/relu/seed0", sound, status=2).err
