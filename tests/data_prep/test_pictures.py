"""`predict` frames a digit as MNIST does. MNIST's own pictures are the right answer."""

import json

import keras
import numpy as np
import pytest
from PIL import Image

from actlib.commands.predict import images as predictor
from actlib.data.framing import digit_box, framed


@pytest.fixture(scope="module")
def mnist(digits):
    with np.load(digits) as data:
        return data["x_test"][:60]


def test_the_box_is_measured_and_only_for_centred_pictures(mnist):
    off_centre = np.array([np.roll(image, index % 4, 1) for index, image in enumerate(mnist)])
    filling = np.maximum(mnist, 1)
    assert [digit_box(images) for images in (mnist, off_centre, filling, 0 * mnist)] == [20, 0, 0, 0]


def test_a_digit_that_was_moved_comes_back_to_its_place(mnist):
    for index, image in enumerate(mnist):
        np.testing.assert_array_equal(framed(np.pad(image, ((index, 3), (0, 40))), (28, 28), 20), image)


def test_faint_ink_in_the_corner_of_grainy_paper_becomes_the_digit(mnist, tmp_path):
    random, found = np.random.default_rng(0), []
    for image in mnist:
        large = np.pad(np.asarray(Image.fromarray(image).resize((140, 140)), float), ((5, 200), (300, 10)))
        Image.fromarray((220 - 0.5 * large + random.normal(0, 3, large.shape)).astype("uint8")).save(tmp_path / "a.png")
        found.append(framed(predictor.read_ink(tmp_path / "a.png"), (28, 28), 20).ravel())
    likeness = np.corrcoef(found, mnist.reshape(60, -1))[:60, 60:]
    assert np.median(likeness.diagonal()) > 0.93
    # Rounding can move a digit by a pixel, after which a thin one may be more like another.
    assert np.mean(likeness.argmax(1) == range(60)) > 0.9


@pytest.mark.parametrize(
    ("data", "is_centred"),
    [({"is_papers": True}, True), ({"front_end": {"box": 20}}, True), ({"front_end": {"box": 0}}, False), ({}, False)],
)
def test_predict_centres_only_for_a_run_whose_pictures_were_centred(cli, mnist, tmp_path, data, is_centred):
    layers = [keras.Input((28, 28)), keras.layers.Flatten(), keras.layers.Rescaling(0.01)]
    dense = keras.layers.Dense(10, "softmax", kernel_initializer=keras.initializers.GlorotUniform(0))
    keras.Sequential([*layers, dense]).save(tmp_path / "best.keras")
    data = {"kind": "images", "name": "mine", "is_papers": False, "front_end": {}} | data
    (tmp_path / "result.json").write_text(json.dumps({"format": 1, "diverged": False, "data": data}))
    Image.fromarray(mnist[0]).save(tmp_path / "a.png")
    Image.fromarray(np.roll(mnist[0], 2, 1)).save(tmp_path / "b.png")
    Image.new("L", (50, 50), 255).save(tmp_path / "blank.png")
    centred, moved, blank = (
        line.split(",")[1:] for line in cli("predict", ".", "a.png", "b.png", "blank.png").out.split()[1:]
    )
    assert (centred == moved) == is_centred
    assert blank[1] == "0.1"
