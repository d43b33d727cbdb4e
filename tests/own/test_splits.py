"""No example that is trained on is also scored."""

import pickle
from itertools import islice

import cloudpickle
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from actlib.own.data import OwnData

# Each example's first value is its number.
X = np.column_stack([np.arange(200), np.random.default_rng(0).normal(size=200)]).astype("float32")
Y = (np.random.default_rng(1).random(200) < 0.3).astype("int64")


def read(data, validation_data=None, test_data=None, groups=None, ordered=False):
    return OwnData.read(data, validation_data, test_data, 32, groups, ordered)


def numbers(feed, turn=None):
    return [round(value) for value in values(feed, turn)]


def values(feed, turn):
    return [float(value) for batch in islice(feed.batches(32, turn), feed.steps(32)) for value in batch[0][:, 0]]


def dataset():
    return tf.data.Dataset.from_tensor_slices((X, Y))


def test_a_split_is_disjoint_stratified_and_blind_to_a_pipelines_shuffle():
    first, second = (read(dataset().shuffle(200).batch(7)) for _ in range(2))
    assert [len(part) for part in first.splits.values()] == [140, 30, 30]
    assert sorted(number for part in first.splits.values() for number in numbers(part)) == list(range(200))
    assert first.test.y.sum() == pytest.approx(30 * Y.mean(), abs=1)
    assert numbers(first.test) == numbers(second.test)


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(12, 200), st.booleans())
def test_copies_and_groups_stay_on_one_side(seed, copies, count, ordered):
    random = np.random.default_rng(seed)
    chosen, patients = random.permutation(np.repeat(np.arange(200), copies)), random.integers(count, size=200)
    data = read((X[chosen], Y[chosen]), groups=[f"p{k}" for k in patients[chosen]], ordered=ordered)
    sides = [set(patients[numbers(part)]) for part in data.splits.values()]
    assert sum(map(len, sides)) == len(set(patients))
    assert sum(map(len, data.splits.values())) == len(chosen)
    assert 0.04 < len(data.test) / len(chosen) < 0.35
    assert len(set(zip(patients[numbers(data.test)], data.blocks, strict=True))) == len(sides[2])


def test_copies_stay_on_one_side_unasked():
    data = read((np.tile(X, (4, 1)), np.tile(Y, 4)))
    assert [len(set(numbers(part))) for part in data.splits.values()] == [140, 30, 30]


@pytest.mark.parametrize("data", [(X, Y), dataset().batch(9)])
def test_ordered_holds_out_the_end(data):
    spans = [numbers(part) for part in read(data, ordered=True).splits.values()]
    assert spans == [list(range(140)), list(range(140, 170)), list(range(170, 200))]


def test_a_small_overlap_is_counted_whatever_the_dtypes():
    test = X[140:].astype("float64"), Y[140:, None].astype("int32")
    (note,) = read((X[:150], Y[:150]), (X[:20] + 0.5, Y[:20]), test).notes
    assert note.startswith("10 of the 60 test examples are also in the training data")


def test_columns_are_matched_by_name():
    table = pd.DataFrame(X, columns=["number", "noise"])
    data = read((table[:150], Y[:150]), test_data=(table[150:][["noise", "number"]], Y[150:]))
    np.testing.assert_array_equal(data.test.x, X[150:])
    with pytest.raises(ValueError, match="has the columns noise, other"):
        read((table[:150], Y[:150]), test_data=(table[150:].rename(columns={"noise": "other"}), Y[150:]))


def shuffled_once(seed=None):
    return dataset().shuffle(200, seed, reshuffle_each_iteration=False)


def generated():
    order = np.random.permutation(200)
    pairs = lambda: zip(X[order], Y[order], strict=True)  # noqa: E731
    return tf.data.Dataset.from_generator(pairs, output_signature=dataset().element_spec)


def jittered(pipeline):
    return pipeline.map(lambda x, y: (x + tf.random.uniform([2], 0, 0.1), y), num_parallel_calls=2)


def cut(pipeline):
    return pipeline.skip(120).shuffle(80).batch(16), pipeline.take(120)


@pytest.mark.parametrize(
    "pipelines",
    [
        lambda: cut(shuffled_once()),
        lambda: cut(shuffled_once(0)),
        lambda: (lambda: cut(shuffled_once())[0], lambda: cut(shuffled_once())[1]),
        lambda: (lambda: cut(shuffled_once(7))[0], cut(shuffled_once(7))[1]),
        lambda: (lambda: jittered(cut(shuffled_once())[0]), lambda: cut(shuffled_once())[1]),
        lambda: (lambda: cut(generated())[0], lambda: cut(generated())[1]),
    ],
)
def test_workers_train_on_the_very_split_that_the_caller_made(pipelines):
    data = read(*pipelines())
    held_out, copy = numbers(data.eva) + numbers(data.test), cloudpickle.dumps(data.train)
    for seed in (0, 1):
        tf.random.set_seed(seed)
        assert sorted(numbers(pickle.loads(copy), (seed, 1)) + held_out) == list(range(200))
    tf.random.set_seed(None)


def test_augmentation_over_a_split_that_cannot_be_repeated_is_refused():
    tf.random.set_seed(None)
    train, held_out = cut(shuffled_once())
    with pytest.raises(ValueError, match="could leak"):
        read(jittered(train), held_out)


def test_a_function_that_splits_anew_at_every_call_is_refused():
    def part(span):
        chosen = np.random.default_rng().permutation(200)[span]
        return tf.data.Dataset.from_tensor_slices((X[chosen], Y[chosen]))

    with pytest.raises(ValueError, match="at every call"):
        read(lambda: jittered(part(slice(120))), lambda: part(slice(120, None)))


def noisy(pipeline):
    layer = keras.layers.GaussianNoise(0.01)
    return pipeline.map(lambda x, y: (layer(x, training=True), y))


@pytest.mark.parametrize("augmented", [jittered, noisy])
@pytest.mark.parametrize("form", [lambda make: make(), lambda make: make])
def test_augmentation_is_new_in_every_epoch_and_for_every_seed(augmented, form):
    first, second = (read(form(lambda: augmented(dataset().skip(50))), dataset().take(50)).train for _ in range(2))
    assert first.identity == second.identity != "unknown"
    assert values(first, (0, 0)) != values(first, (0, 1))
    assert sorted(values(second, (1, 0))) != pytest.approx(sorted(values(first, None)), abs=1e-3)


def test_a_copied_pipeline_shuffles_by_seed_and_epoch_even_when_resumed():
    copy = cloudpickle.dumps(read(dataset().skip(50).shuffle(200).batch(50), dataset().take(50)).train)
    unbroken = pickle.loads(copy)
    epochs = [numbers(unbroken, (0, epoch)) for epoch in range(3)]
    assert epochs[0] != epochs[1] != epochs[2] == numbers(pickle.loads(copy), (0, 2))
    assert numbers(pickle.loads(copy), (1, 0)) != epochs[0]


def test_a_pipeline_that_runs_python_has_to_come_as_a_function():
    with pytest.raises(ValueError, match="Pass a function"):
        read(generated(), (X + 0.5, Y))


def test_batches_of_a_fixed_size_are_taken_as_they_are():
    squares = tf.data.Dataset.from_tensor_slices((X, X)).batch(2, drop_remainder=True).prefetch(1)
    assert read(squares).test.x.shape == (30, 2)
