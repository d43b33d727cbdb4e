import os
import shutil
import warnings
from collections import Counter
from types import SimpleNamespace

import keras
import librosa
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from actlib.data.patches import Patches
from actlib.data.records import Records
from actlib.data_prep.audio.clip import Clip
from actlib.data_prep.audio.logmel import FrontEnd, LogMel
from actlib.data_prep.audio.sound import blocks
from actlib.data_prep.audio.sources import list_clips
from actlib.data_prep.audio.splitting import split_clips
from actlib.errors import UserError
from actlib.training.clip_scoring import ClipScoring
from tests.data_prep.audio_files import FEATURES, RATE, SMALL, manifest, noise, records, save


def librosas(y, rate, front=FrontEnd()):  # noqa: B008
    with warnings.catch_warnings(action="ignore"):
        power = librosa.feature.melspectrogram(
            y=y, sr=rate, n_fft=front.fft, win_length=front.window, hop_length=front.hop, n_mels=front.bands
        )
    decibels = librosa.power_to_db(power, ref=1.0, amin=1e-10, top_db=None)
    return np.array(
        [decibels[:, k * front.frames :][:, : front.frames] for k in range(decibels.shape[1] // front.frames)]
    )


@pytest.fixture
def source(tmp_path):
    for label, index in ((label, index) for label in ("chien é", "猫 =1") for index in range(5)):
        save(tmp_path / "src" / label / f"clip {index}.WAV", noise(4500, [index, len(label)]), format="WAV")
    for junk in (".DS_Store", "README.txt", "chien é/._clip 0.WAV"):
        (tmp_path / "src" / junk).write_text("not audio")
    return tmp_path / "src"


def test_a_real_dcase_clip_gives_14_patches_that_match_librosa(real):
    path = real / "tut2018/sample_clips/park.wav"
    ours = np.array(list(LogMel(FrontEnd(rate=48_000)).patches(blocks(path, 48_000))))
    assert ours.shape == (14, 128, 128)
    np.testing.assert_allclose(ours, librosas(*librosa.load(path, sr=None)), atol=0.01)


@given(st.integers(1, 6000), st.integers(1, 3000), st.sampled_from([(256, 256, 64), (255, 101, 200), (256, 127, 33)]))
def test_any_length_block_size_and_setting_matches_librosa(samples, block, sizes):
    front = FrontEnd(rate=RATE, fft=sizes[0], window=sizes[1], hop=sizes[2], bands=16, frames=8)
    y = noise(samples)
    ours = list(LogMel(front).patches(np.split(y, range(block, samples, block))))
    theirs = librosas(y, RATE, front)
    np.testing.assert_allclose(
        ours, theirs if len(theirs) else librosas(np.pad(y, (0, 8 * front.hop)), RATE, front)[:1], atol=0.01
    )


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("a.wav", {"subtype": "PCM_16"}, 1e-4),
        ("a.wav", {"subtype": "PCM_24", "format": "WAVEX"}, 1e-6),
        ("a.wav", {"subtype": "PCM_32"}, 1e-6),
        ("a.wav", {"subtype": "FLOAT"}, 1e-6),
        ("a.flac", {}, 1e-4),
        ("a.ogg", {}, 0.02),
        ("a.mp3", {}, 0.02),
    ],
)
def test_every_format_is_read_on_one_scale(tmp_path, name, options, tolerance):
    tone = np.sin(np.arange(8000) / 10)
    path = save(tmp_path / name, np.stack([0.6 * tone, 0.2 * tone], 1), **options)
    assert np.concatenate(list(blocks(path, RATE))).std() == pytest.approx(0.4 * tone.std(), abs=tolerance)


def test_resampling_is_librosas(tmp_path):
    path = save(tmp_path / "a.wav", noise((100_000, 3)), 44_100)
    theirs = librosa.load(path, sr=RATE)[0]
    np.testing.assert_allclose(np.concatenate(list(blocks(path, RATE)))[:36_000], theirs[:36_000], atol=1e-5)


def test_class_folders_become_records_that_plain_tensorflow_reads(cli, source, tmp_path):
    save(source / "chien é/clip 0.WAV", np.zeros(10), 8000, format="WAV")
    reply = cli("prep", "audio", source, "out", *SMALL)
    found, described = records(tmp_path / "out"), manifest(tmp_path / "out")
    assert "10 clips at 16,000 Hz, 1 of them resampled" in reply.err
    assert described["clips"] == {
        split: {"chien é": n, "猫 =1": n} for split, n in [("train", 3), ("eva", 1), ("test", 1)]
    }
    for patch, label, clip, index in zip(*(found[name] for name in FEATURES), strict=True):
        assert clip.decode().startswith(described["classes"][label])
        y = librosa.load(source / clip.decode(), sr=RATE)[0]
        expected = librosas(y if y.any() else np.zeros(2048), RATE, FrontEnd(bands=16, frames=8))[index]
        np.testing.assert_allclose(np.frombuffer(patch, "<f4").reshape(16, 8), expected, atol=0.01)
    assert len(found["patch"]) == sum(described["patches"].values()) == 9 * 2 + 1
    train = np.array(
        [np.frombuffer(patch, "<f4").reshape(16, 8) for patch in records(tmp_path / "out", "train")["patch"]]
    )
    np.testing.assert_allclose(
        [described["mean"], described["deviation"]], [train.mean((0, 2)), train.std((0, 2))], 1e-4, 1e-4
    )


def test_the_real_dcase_lists_give_table_iii(cli, real, tmp_path):
    shutil.copytree(real / "tut2018/evaluation_setup", tmp_path / "src/evaluation_setup", copy_function=shutil.copyfile)
    shutil.copyfile(real / "tut2018/meta.csv", tmp_path / "src/meta.csv")
    meta = [line.split("\t") for line in (tmp_path / "src/meta.csv").read_text().splitlines()[1:]]
    stand_in = save(tmp_path / "src/audio/first.wav", noise(100)).read_bytes()
    for number, (name, *_) in enumerate(meta):
        (tmp_path / "src" / name).write_bytes(stand_in[:-2] + number.to_bytes(2))
    lines = [line.split() for line in cli("prep", "audio", "src", "out", *SMALL).out.splitlines()[5:16]]
    assert [int(line[1]) for line in lines] == [599, 622, 603, 605, 622, 648, 585, 617, 618, 603, 6122]
    assert [int(line[3]) for line in lines] == [265, 242, 261, 259, 242, 216, 279, 247, 246, 261, 2518]
    location = {name.encode(): identifier for name, _, identifier, _ in meta}
    train, eva = (records(tmp_path / "out", split) for split in ("train", "eva"))
    assert not {location[clip] for clip in train["clip"]} & {location[clip] for clip in eva["clip"]}
    assert 0.08 < len(eva["clip"]) / 6122 < 0.12
    assert len(set(train["label"][:50])) == 10
    assert not manifest(tmp_path / "out")["is_papers"]


def test_esc_10_is_split_by_fold(real):
    folds = Counter((clip.path.name[0], clip.split) for clip in split_clips(list_clips(real / "esc10")))
    assert folds == dict.fromkeys(zip("12345", ["train", "train", "train", "eva", "test"], strict=True), 80)


def test_a_tau_folder_has_csv_lists_with_a_header(tmp_path):
    (setup := tmp_path / "TAU/evaluation_setup").mkdir(parents=True)
    (setup.parent / "meta.csv").write_text(
        "filename\tscene_label\tidentifier\naudio/a.wav\tbus\tx\naudio/b.wav\tbus\ty\n"
    )
    for name, clip in (("train", "a"), ("evaluate", "b")):
        (setup / f"fold1_{name}.csv").write_text(f"filename\tscene_label\naudio/{clip}.wav\tbus\n")
    assert [(c.name, c.split, c.group) for c in list_clips(tmp_path)] == [
        ("audio/a.wav", "train", "x"),
        ("audio/b.wav", "test", "y"),
    ]


def test_a_spreadsheets_clip_list_is_read(tmp_path):
    (tmp_path / "list.csv").write_bytes(
        "\ufeffFilename;Label;Split\r\n.\\a\\b.wav;007;Train\r\n;;\r\nc.wav;NA;VAL\r\n".encode()
    )
    clips = list_clips(tmp_path / "list.csv")
    assert [(c.path, c.label, c.split) for c in clips] == [
        (tmp_path / "a/b.wav", "007", "train"),
        (tmp_path / "c.wav", "NA", "eva"),
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("a,dog,train b,cat,train ./a,dog,test", "a is in both train and test"),
        ("a,dog,train b,cat,train c,owl,test", "no training clip: owl"),
        ("a,dog,train b,Dog,train", "is 'Dog' the class 'dog'"),
        ("a,dog,train b,cat,", "line 3: the split is empty"),
        ("a,dog,trian", "'trian' is not train"),
    ],
)
def test_a_list_that_would_spoil_the_scores_is_refused(cli, tmp_path, lines, message):
    (tmp_path / "list.csv").write_text("\n".join(["filename,label,split", *lines.split()]))
    assert message in cli("prep", "audio", "list.csv", "out", status=2).err


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 12)), max_size=60))
def test_no_group_is_ever_split(tmp_path_factory, extra):
    members = [(label, f"{label}{k}") for label in "ab" for k in range(3)] + [(label, str(k)) for label, k in extra]
    clips = split_clips(
        [
            Clip(str(k), tmp_path_factory.getbasetemp() / str(k), label, "", group)
            for k, (label, group) in enumerate(members)
        ]
    )
    assert len(clips) == len(members)
    assert len({(clip.group, clip.split) for clip in clips}) == len({clip.group for clip in clips})


def test_all_bad_clips_are_listed_or_skipped(cli, source, tmp_path):
    folder = source / "chien é"
    (folder / "empty.wav").touch()
    (folder / "text.wav").write_text("not audio")
    (folder / "gone.wav").symlink_to("nowhere")
    save(folder / "nan.wav", np.append(noise(99_999), np.nan), subtype="FLOAT")
    for name in ("cut.wav", "cut.flac", "cut.ogg"):
        os.truncate(path := save(folder / name, noise(99_999)), path.stat().st_size // 2)
    bad = ["cut.flac", "cut.ogg", "cut.wav", "empty.wav", "gone.wav", "nan.wav", "text.wav"]
    error = cli("prep", "audio", source, "out", *SMALL, status=2).err
    assert [name for name in bad if name in error] == bad
    assert not (tmp_path / "out").exists()
    cli("prep", "audio", source, "out", *SMALL, "--skip-bad")
    assert list(manifest(tmp_path / "out")["skipped"]) == [f"chien é/{name}" for name in bad]


def test_a_clip_that_fails_half_way_leaves_no_patch(cli, source, tmp_path):
    path = save(source / "chien é/torn.flac", noise(300_000))
    path.write_bytes((content := path.read_bytes())[:300_000] + bytes(50_000) + content[350_000:])
    assert "torn.flac" in cli("prep", "audio", source, "out", *SMALL, status=2).err
    cli("prep", "audio", source, "out", *SMALL, "--skip-bad")
    assert len(records(tmp_path / "out")["clip"]) == 20


def test_a_rate_that_leaves_bands_empty_is_refused(cli, source):
    assert "would be empty" in cli("prep", "audio", source, "out", "--rate", 384_000, status=2).err


def test_a_rerun_is_instant_and_never_stale(cli, source, tmp_path):
    def rebuilds(*options):
        return "up to date" not in cli("prep", "audio", source, "out", *SMALL, *options).err

    assert [rebuilds(), rebuilds()] == [True, False]
    first, clip = manifest(tmp_path / "out")["fingerprint"], source / "chien é/clip 1.WAV"
    status = clip.stat()
    save(clip, noise(4500, 99), format="WAV")
    os.utime(clip, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert rebuilds()
    assert manifest(tmp_path / "out")["fingerprint"] != first
    os.truncate(tmp_path / "out/eva-00000.tfrecord", 10)
    assert "eva-00000.tfrecord is missing or cut" in cli("run", "table6", "--data", "out", status=2).err
    assert [rebuilds(), rebuilds("--hop", 128)] == [True, True]


@pytest.mark.parametrize("name", ["manifest.json", "train-mine.tfrecord", "examples.png", "notes.txt"])
def test_the_users_files_in_out_are_never_touched(cli, source, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("{}")
    for hop in (256, 128):
        cli("prep", "audio", source, "out", *SMALL, "--hop", hop, status=0 if name == "notes.txt" else 2)
    assert (tmp_path / "out" / name).read_text() == "{}"


def test_the_input_knows_its_length_shuffles_by_seed_and_judges_by_clip(cli, source, tmp_path):
    cli("prep", "audio", source, "out", *SMALL)
    feed = Patches(Records.open(tmp_path / "out", "audio"), "train")
    orders = [
        [float(np.sum(x)) for batch, _ in feed.batches(5, turn) for x in batch]
        for turn in [None, (0, 0), (0, 0), (0, 1)]
    ]
    assert len(feed.dataset(5)) == feed.steps(5) == 3
    assert orders[0] != orders[1] == orders[2] != orders[3]
    assert sorted(orders[0]) == sorted(orders[3])
    assert (feed.clips.tolist(), len(feed.groups)) == (np.repeat(range(6), 2).tolist(), 6)

    def model(x):
        return keras.ops.softmax(x[:, :2, 0, 0] / 20)

    x, y = (np.concatenate(part) for part in zip(*feed.batches(5), strict=True))
    problem = SimpleNamespace(splits={"eva": feed}, batch_size=1, signature=(tf.TensorSpec([None, *feed.shape]),))
    loss = ClipScoring(SimpleNamespace(model=model, problem=problem), ["a", "b"], 0).evaluate()["loss"]
    assert loss == pytest.approx(log_loss(y[::2], np.reshape(model(x), (6, 2, 2)).mean(1)), rel=1e-4)

    with (tmp_path / "out/train-00001.tfrecord").open("r+b") as file:
        file.seek(100)
        file.write(b"rot")
    with pytest.raises(UserError, match=r"train-00001\.tfrecord is damaged"):
        list(feed.batches(5))
