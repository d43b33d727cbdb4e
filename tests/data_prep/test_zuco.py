import json
import os

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from actlib.data.recordings import Recording, read_recordings
from actlib.data.records import Records
from actlib.data_prep.zuco.matlab import BadFile
from actlib.data_prep.zuco.records import split_recordings
from actlib.data_prep.zuco.word_means import read_file
from actlib.experiments.bench.matlab_files import write_mat

RANDOM = np.random.default_rng(0)
SQUARE, SINGLE, LONG = (RANDOM.normal(size=(105, samples)) for samples in (105, 1, 40))
HOLED = np.where(np.arange(40) == 3, np.nan, LONG)
NAN = np.full((1, 1), np.nan)
SENTENCES = [
    (
        "An emp11111ty  film.1",
        [("An", [SQUARE]), ("emp11111ty", [SINGLE, NAN, LONG]), ("skipped", []), ("film.1", [HOLED])],
    ),
    ("Naïve", [("Naïve", [LONG])]),
    ("Missing sentence", None),
    ("No field", [("No", None), ("field", None)]),
    ("Only rejected", [("Only", [NAN]), ("rejected", [SINGLE])]),
]
formats = pytest.mark.parametrize("version", ["5", "7.3"])


def everything(out):
    records = Records.open(out, "zuco")
    return [recording for split in ("train", "eva", "test") for recording in read_recordings(records, split)]


@pytest.mark.parametrize("folder", ["mat-v5", "mat-v7.3"])
def test_real_files_give_the_right_word_means(cli, real, tmp_path, folder):
    cli("prep", "zuco", real / "zuco" / folder, "out")
    expected = pd.read_csv(real / "zuco/word_means.csv", keep_default_na=False, dtype={"word": str})
    found = {(recording.subject, *recording.words): recording.eeg for recording in everything(tmp_path / "out")}
    assert len(found) == 6
    for (subject, _), words in expected.groupby(["subject", "sentence"]):
        np.testing.assert_allclose(found[subject, *words.word], words.loc[:, "e0":"e104"], atol=2e-6)


@formats
def test_awkward_fixations_words_and_sentences(tmp_path, version):
    (first, second, third), dropped = read_file(write_mat(tmp_path / "a.mat", SENTENCES, version))
    assert (first.text, first.words) == ("An empty film.", ["An", "empty", "film."])
    np.testing.assert_allclose(
        first.eeg, [SQUARE.mean(1), np.hstack([SINGLE, LONG]).mean(1), np.nanmean(HOLED, 1)], atol=1e-6
    )
    assert (second.words, second.eeg.shape) == (["Naïve"], (1, 105))
    np.testing.assert_allclose(third.eeg, SINGLE.T, atol=1e-6)
    assert dropped == {
        "rejected fixations": 2,
        "unfixated words": 1,
        "missing sentences": 1,
        "words without rawEEG": 2,
        "sentences with no usable word": 1,
        "words with no valid sample at some electrode": 1,
    }


@formats
def test_a_file_of_one_sentence_is_not_squeezed_away(tmp_path, version):
    assert [each.text for each in read_file(write_mat(tmp_path / "a.mat", SENTENCES[1:2], version))[0]] == ["Naïve"]


def test_files_are_found_by_name_and_bad_ones_listed_or_skipped(cli, tmp_path):
    (folder := tmp_path / "renamed/deep").mkdir(parents=True)
    for name, version in [("ZAB_SR", "5"), ("YAC_NR", "7.3"), ("ZAB_TSR", "5"), ("ZDM_NR", "5"), ("YAG_NR", "7.3")]:
        write_mat(folder / f"results{name}.mat", SENTENCES, version)
    for name in ("ZDM_NR", "YAG_NR"):
        os.truncate(folder / f"results{name}.mat", 20_000)
    scipy.io.savemat(folder / "resultsZJM_NR.mat", {"other": 1})
    error = cli("prep", "zuco", "renamed", "out", status=2).err
    assert all(name in error for name in ("ZDM_NR", "YAG_NR", "ZJM_NR"))
    assert not (tmp_path / "out").exists()
    cli("prep", "zuco", "renamed", "out", "--skip-bad")
    assert {(each.subject, each.task) for each in everything(tmp_path / "out")} == {("ZAB", "SR"), ("YAC", "NR")}
    assert "up to date" in cli("prep", "zuco", "renamed", "out", "--skip-bad").err


def test_files_without_eeg_are_named_in_the_notes_that_reports_print(cli, tmp_path):
    for subject, version in (("ZDN", "5"), ("ZGW", "7.3")):
        write_mat(tmp_path / f"results{subject}_SR.mat", SENTENCES[2:4], version)
    assert "resultsZDN_SR.mat, resultsZGW_SR.mat" in cli("prep", "zuco", ".", "out", status=2).err
    write_mat(tmp_path / "resultsZAB_SR.mat", SENTENCES, "5")
    (tmp_path / "resultsZJM_NR.mat").write_text("cut")
    cli("prep", "zuco", ".", "out", "--skip-bad")
    unreadable, without_eeg = Records.open(tmp_path / "out", "zuco").manifest["notes"]
    assert unreadable.endswith(": resultsZJM_NR.mat.")
    assert without_eeg.endswith(": resultsZDN_SR.mat, resultsZGW_SR.mat.")


def test_a_file_that_crashes_scipy_is_named_and_the_others_are_read(cli, tmp_path):
    write_mat(tmp_path / "resultsZAB_SR.mat", SENTENCES, "5")
    crashing = tmp_path / "resultsZDM_NR.mat"
    scipy.io.savemat(crashing, {"sentenceData": np.ones((2, 2))})
    content = bytearray(crashing.read_bytes())
    content[-40] = 0  # The numbers' type, by which SciPy looks up a table unchecked.
    crashing.write_bytes(content)
    assert "resultsZDM_NR.mat: it is " in cli("prep", "zuco", ".", "out", "--skip-bad").err
    assert {each.subject for each in everything(tmp_path / "out")} == {"ZAB"}


def test_an_absurd_array_is_refused_unread(tmp_path):
    with h5py.File(write_mat(tmp_path / "a.mat", SENTENCES, "7.3"), "r+") as file:
        file["sentenceData/content"][0, 0] = file.create_dataset("huge", (10**6, 10**6), "u2", chunks=(10, 10)).ref
    with pytest.raises(BadFile, match="limit"):
        read_file(tmp_path / "a.mat")


@formats
@given(st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_file_gives_finite_means_or_a_reason(tmp_path_factory, version, changes):
    path = write_mat(tmp_path_factory.getbasetemp() / "fuzz.mat", SENTENCES[1:], version)
    content = bytearray(path.read_bytes())
    for place, value in changes:
        content[int(place**3 * len(content))] = value
    path.write_bytes(content)
    try:
        assert all(np.isfinite(recording.eeg).all() for recording in read_file(path)[0])
    except BadFile as reason:
        assert str(reason).startswith(("it", "a fixation"))


def test_spellings_of_one_sentence_stay_on_one_side():
    texts = [form.format(k) for k in range(50) for form in ("The film, no. {}", "the  FILM , no. {}")]
    splits = split_recordings([Recording(SINGLE.T, ["a"], text, "ZAB", "SR") for text in texts], pooled=False)
    numbers = [{recording.text.split()[-1] for recording in recordings} for recordings in splits.values()]
    assert list(map(len, numbers)) == [40, 5, 5]


def test_simulated_words_keep_their_vector_and_the_pooled_split_reports_its_leak(cli, tmp_path):
    (tmp_path / "s.csv").write_text("Text\nNA\n" + "".join(f"null word{k}\n" for k in range(30)))
    cli("prep", "zuco", "s.csv", "out", "--simulate", "--noise", 0, "--scrambles", 20)
    recordings = everything(tmp_path / "out")
    assert len(recordings) == 31 * 12 + 20
    assert len({(r.subject, r.eeg[0].tobytes()) for r in recordings if r.words[0] == "null"}) == 12
    records = Records.open(tmp_path / "out", "zuco")
    train, test = (
        {word for each in read_recordings(records, split) for word in each.words} for split in ("train", "test")
    )
    assert train & test == {"null"}
    assert "NA" in [recording.text for recording in recordings]

    assert "were also trained on" in cli("prep", "zuco", "s.csv", "out", "--simulate", "--split", "pooled").out
    described = json.loads((tmp_path / "out/manifest.json").read_text())
    assert described["simulated"]
    assert described["leaked"] == described["distinct_sentences"]["test"]
