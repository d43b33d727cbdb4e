import gzip
import socket
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actlib.data import mnist
from actlib.data.idx import read_idx
from actlib.errors import UserError

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "train-images": RANDOM.integers(256, size=(12, 3, 2), dtype="uint8"),
    "train-labels": np.arange(12, dtype="uint8"),
    "t10k-images": RANDOM.integers(256, size=(4, 3, 2), dtype="uint8"),
    "t10k-labels": np.arange(4, dtype="uint8"),
}


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def write(folder, pattern="{}-idx{}-ubyte", arrays=ARRAYS):
    for name, array in arrays.items():
        path = folder / pattern.format(name, array.ndim)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(idx(array)) if path.suffix == ".gz" else idx(array))
    return folder


@pytest.mark.parametrize(
    "pattern",
    [
        "{}-idx{}-ubyte",
        "{}-idx{}-ubyte.gz",
        "{}.idx{}-ubyte",
        "MNIST/raw/{}-idx{}-ubyte",
        "{0}-idx{1}-ubyte/{0}.idx{1}-ubyte",
        "npz",
    ],
)
def test_every_form_gives_the_same_images(tmp_path, pattern):
    if pattern == "npz":
        np.savez(
            tmp_path / "mnist.npz",
            **dict(zip(["x_train", "y_train", "x_test", "y_test"], ARRAYS.values(), strict=True)),
        )
    else:
        write(tmp_path, pattern)
    digits = mnist.load(tmp_path)
    train, eva, test = digits.splits.values()
    assert sorted([*train.y, *eva.y]) == list(range(12))
    assert len(eva) == 2
    np.testing.assert_array_equal(train.x, ARRAYS["train-images"][train.y])
    np.testing.assert_array_equal(test.x, ARRAYS["t10k-images"])
    assert not digits.is_mnist


def test_real_mnist_is_recognised_and_split(real):
    digits = mnist.load(real / "mnist")
    assert (digits.name, [len(split) for split in digits.splits.values()]) == ("MNIST", [50_000, 10_000, 10_000])
    assert digits.splits["test"].y[:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_cut_file_is_named(tmp_path, suffix):
    file = write(tmp_path, "{}-idx{}-ubyte" + suffix) / f"t10k-images-idx3-ubyte{suffix}"
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(UserError, match=r"t10k-images.* cut short"):
        mnist.load(tmp_path)


def test_counts_that_disagree_are_named(tmp_path):
    with pytest.raises(UserError, match=r"train-images.* 12 images, but .*train-labels.* 11 labels"):
        mnist.load(write(tmp_path, arrays={**ARRAYS, "train-labels": np.zeros(11, "uint8")}))


def test_two_sets_in_one_folder_are_not_mixed(tmp_path):
    write(tmp_path / "MNIST"), write(tmp_path / "FashionMNIST")
    with pytest.raises(UserError, match="several data sets"):
        mnist.load(tmp_path)


@pytest.mark.parametrize(("count", "message"), [(5_000_000, "cut short"), (2**32 - 1, "limit")])
def test_a_header_that_claims_too_much_is_refused(tmp_path, count, message):
    (tmp_path / "file").write_bytes(bytes([0, 0, 8, 3]) + struct.pack(">3I", count, 28, 28))
    with pytest.raises(UserError, match=message):
        read_idx(tmp_path / "file", 3)


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=3), st.integers(0, 200), st.booleans())
def test_a_damaged_file_gives_an_array_or_a_message(tmp_path_factory, changes, length, zipped):
    content = bytearray((gzip.compress if zipped else bytes)(idx(ARRAYS["train-images"])))
    for place, value in changes:
        content[place % len(content)] = value
    path = tmp_path_factory.getbasetemp() / ("fuzz.gz" if zipped else "fuzz")
    path.write_bytes(content[:length])
    try:
        assert read_idx(path, 3).size <= len(content)
    except UserError as error:
        assert path.name in str(error)


def test_without_a_network_the_message_names_the_ways_on(tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(mnist, "KERAS_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/mnist.npz")
        monkeypatch.setenv("KERAS_HOME", str(tmp_path))
        with pytest.raises(UserError, match=r"--data.*--quick"):
            mnist.load(None)
