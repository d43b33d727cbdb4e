"""However clips are listed or laid out, they get their right class, and no recording is in two splits."""

import shutil
from itertools import product

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from actlib.data_prep.audio.clip import Clip
from actlib.data_prep.audio.sources import list_clips
from actlib.data_prep.audio.splitting import split_clips
from actlib.errors import UserError
from tests.data_prep.audio_files import SMALL, manifest, noise, records, save, splits

LABELS = ("dog", "train")


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def table(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines))
    return path


def found(source):
    return {clip.path.name: (clip.label, clip.split) for clip in split_clips(list_clips(source))}


@pytest.mark.parametrize("source", [".", "ESC-50-master", "ESC-50-master/meta/esc50.csv"])
def test_esc_50_is_read_as_published(tmp_path, source):
    lines, expected = ["filename,fold,target,category,esc10,src_file,take"], {}
    for fold, (target, label), take in product(range(1, 6), enumerate(LABELS), "AB"):
        name = f"{fold}-{fold}0{target}-{take}-{target}.wav"
        lines.append(f"{name},{fold},{target},{label},False,{fold}0{target},{take}")
        expected[name] = label, {4: "eva", 5: "test"}.get(fold, "train")
    touch(tmp_path / "ESC-50-master/audio", expected)
    table(tmp_path / "ESC-50-master/meta/esc50.csv", lines)
    assert found(tmp_path / source) == expected


@pytest.mark.parametrize(("audio", "listing"), [("audio", "metadata/UrbanSound8K.csv"), (".", "UrbanSound8K.csv")])
def test_urban_sound_keeps_its_test_fold_and_drops_what_shares_a_recording_with_it(cli, tmp_path, audio, listing):
    lines, expected = ["slice_file_name,fsID,start,end,salience,fold,classID,class"], {}
    clips = [(f"{fold}0{number}", fold, number) for fold, number in product(range(1, 11), (0, 1))] + [("1000", 2, 1)]
    for seed, (recording, fold, number) in enumerate(clips):
        name = f"{recording}-{number}-0-0.wav"
        save(tmp_path / "src" / audio / f"fold{fold}" / name, noise(500, seed))
        lines.append(f"{name},{recording},0.0,4.0,1,{fold},{number},{LABELS[number]}")
        expected[f"fold{fold}/{name}"] = {9: "eva", 10: "test"}.get(fold, "train")
    table(tmp_path / "src" / listing, lines)
    printed = cli("prep", "audio", "src", "out", *SMALL).out
    del expected["fold2/1000-1-0-0.wav"]
    assert splits(tmp_path / "out") == expected
    assert "fold2/1000-1-0-0.wav" in printed
    assert "fold 10 alone" in printed


@pytest.mark.parametrize("column", ["group", "src_file", "fsID", "Recording ID"])
def test_a_column_of_recordings_keeps_them_whole(tmp_path, column):
    lines = [f"{label}{r}{k}.wav,{label},x,{label}-{r}" for label, r, k in product(LABELS, range(5), range(6))]
    clips = found(table(tmp_path / "list.csv", [f"filename,label,category,{column}", *lines]))
    assert len({(name[:-5], *rest) for name, rest in clips.items()}) == 10


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize(
    "pattern", ["1-10{c}{r}-{take}-{c}", "77{c}{r}-{c}-0-{k}", "a0{c}{r}_{k}0_{k}5", "bus-lyon-{c}{r}-10{k}-a"]
)
def test_the_names_of_published_sets_keep_recordings_whole(tmp_path, pattern, as_list):
    recordings = {
        f"{LABELS[c]}/{pattern.format(c=c, r=r, k=k, take='ABCDEF'[k])}.wav": (c, r)
        for c, r, k in product((0, 1), range(5), range(6))
    }
    source = touch(tmp_path, recordings)
    if as_list:
        source = table(source / "list.csv", ["filename,label", *(f"{n},{n.split('/')[0]}" for n in recordings)])
    assert len({(recordings[clip.name], clip.split) for clip in split_clips(list_clips(source))}) == 10


def test_dates_are_not_taken_for_recordings(tmp_path):
    names = [f"{label}/2024-{month}-15-{k}.wav" for label, month, k in product(LABELS, (1, 2), range(3))]
    assert {clip.group for clip in list_clips(touch(tmp_path, names))} == {""}


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ("train_set Val-Set test_set", "train eva test"),
        ("TrainingData dev audio_test", "train eva test"),
        ("fold1 Fold_2 fold9 fold10", "train train eva test"),
        ("fold1 fold2 test", "train eva test"),
    ],
)
@pytest.mark.parametrize("layout", ["{part}/{label}", "{label}/{part}"])
def test_folders_of_splits_or_folds_are_read_as_such(tmp_path, parts, expected, layout):
    files = {
        f"{layout.format(part=part, label=label)}/{part}{label}.wav": (label, split)
        for (part, split), label in product(zip(parts.split(), expected.split(), strict=True), LABELS)
    }
    assert found(touch(tmp_path, files)) == {name.split("/")[-1]: value for name, value in files.items()}


@pytest.mark.parametrize(
    ("folders", "named"),
    [
        ("train/dog train/cat test/dog test/cat unlabeled", "folders unlabeled"),
        ("train/dog train/cat extra", "folders extra"),
        ("dog cat test", "folders test"),
        ("dog cat unlabelled", "folders unlabelled"),
        ("development/dog development/cat evaluation/dog evaluation/cat", "development, evaluation"),
        ("lernen/dog lernen/cat prüfen/dog prüfen/cat", "lernen, prüfen"),
        ("esc_train esc_test", "esc_test, esc_train"),
        ("fold1/train/dog fold1/test/dog fold2/train/dog", "test, train"),
        ("dog/train dog/test cat", "hold test, train"),
        ("train test", "in no class folder"),
    ],
)
def test_folders_that_may_be_splits_never_become_classes(tmp_path, folders, named):
    with pytest.raises(UserError, match=named):
        list_clips(touch(tmp_path, [f"{folder}/{k}.wav" for folder in folders.split() for k in range(5)]))


def test_a_class_of_trains_is_a_class_and_other_files_are_counted(tmp_path, capfd):
    source = touch(tmp_path, ["train/a.wav", "train_station/b.wav", "dog/c.wav", "dog/d.xyz"])
    (source / "dog/again").symlink_to(source)
    assert [clip.label for clip in list_clips(source)] == ["dog", "train", "train_station"]
    assert "1 .xyz" in capfd.readouterr().err


@pytest.mark.parametrize("column", ["subset", "fold"])
def test_a_column_of_splits_under_another_name_is_kept(tmp_path, column):
    expected = {f"{label}{split}": (label, split) for label, split in product(LABELS, ("train", "eva", "test"))}
    lines = [",".join([name, *rest]) for name, rest in expected.items()]
    assert found(table(tmp_path / "list.csv", [f"path,class,{column}", *lines])) == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("filename,label,split,group a,dog,train,R1 b,dog,test,r1", r"a \(train\) and b \(test\)"),
        ("filename,label,fold,group a,dog,1,x b,dog,2,x c,dog,3,x", "folds part the recordings"),
        ("filename,label,fold a,dog,1 b,dog,", "line 3: the fold is empty"),
        ("filename,label,fold a,dog,1.0 b,dog,n/a", "line 3: the fold 'n/a' is not a number"),
        ("filename,label,split,fsID a,dog,train,7 b,dog,test,7.0", "one recording"),
        ("filename,class,category a,dog,pet", "two 'label' columns"),
    ],
)
def test_a_list_that_contradicts_itself_is_refused(tmp_path, lines, message):
    with pytest.raises(UserError, match=message):
        found(table(tmp_path / "list.csv", lines.split()))


def test_copies_of_a_sound_stay_together_and_the_manifest_groups_them(cli, tmp_path):
    for (number, label), k in product(enumerate(LABELS), range(5)):
        # All start alike, so only the whole sound tells them apart.
        first = save(tmp_path / f"src/{label}/{k} first.wav", np.append(np.zeros(999), noise(4000, [number, k])))
        shutil.copyfile(first, first.with_name(f"{k} copy.wav"))
        save(first.with_name(f"{k} packed.flac"), soundfile.read(first, dtype="int16")[0])
    (tmp_path / "src/dog/0 bad.wav").touch()
    cli("prep", "audio", "src", "out", *SMALL, "--skip-bad")
    pairs = set()
    for split, groups in manifest(tmp_path / "out")["groups"].items():
        patches = records(tmp_path / "out", split)
        sounds = [clip.split()[0] for clip in patches["clip"][patches["index"] == 0]]
        pairs |= {(sound, group, split) for sound, group in zip(sounds, groups, strict=True)}
    assert len(pairs) == len({sound for sound, _, _ in pairs}) == len({group for _, group, _ in pairs}) == 10


def test_a_sound_that_is_given_in_two_splits_is_refused_unless_it_is_silence(cli, tmp_path):
    for seed, (split, label) in enumerate(product(("train", "val", "test"), LABELS)):
        save(tmp_path / f"src/{split}/{label}/a.wav", noise(500, seed))
        save(tmp_path / f"src/{split}/{label}/silent.wav", np.zeros(500))
    cli("prep", "audio", "src", "out", *SMALL)
    shutil.copyfile(tmp_path / "src/train/dog/a.wav", tmp_path / "src/test/dog/b.wav")
    error = cli("prep", "audio", "src", "out", *SMALL, status=2).err
    assert "same sound" in error
    assert "test/dog/b.wav (test) and train/dog/a.wav (train)" in error


@given(st.lists(st.tuples(st.integers(0, 59), st.integers(0, 59)), max_size=8), st.booleans())
def test_no_chain_of_groups_and_copies_crosses_a_split(tmp_path_factory, pairs, has_folds):
    root = tmp_path_factory.getbasetemp()
    clips = [
        Clip(str(k), root / str(k), LABELS[k // 2 % 2], group=str(k // 2), fold=str(k // 12) if has_folds else "")
        for k in range(60)
    ]
    sounds = dict(pairs)
    copies = [[str(k) for k in sounds if sounds[k] % 3 == sound] for sound in range(3)]
    homes = {clip.name: clip.split for clip in split_clips(clips, copies)}
    for tied in [*copies, *([str(k), str(k + 1)] for k in range(0, 60, 2))]:
        assert len({homes[name] for name in tied if name in homes}) <= 1
    if has_folds:
        assert [name for name in homes if homes[name] == "test"] == [str(k) for k in range(48, 60)]
    else:
        assert len(homes) == 60


SPOKEN = [f"{label}/0a{speaker}b400e_nohash_{take}.wav" for label, speaker, take in product("ab", range(5), range(4))]


def test_lists_of_names_beside_the_classes_give_the_splits(tmp_path):
    expected = {name: {"0": "test", "1": "eva"}.get(name[4], "train") for name in SPOKEN}
    for title, split in (("testing_list.txt", "test"), ("validation_list.txt", "eva")):
        table(tmp_path / title, ["moved_away/clip.wav", *(name for name in SPOKEN if expected[name] == split)])
    assert {clip.name: clip.split for clip in split_clips(list_clips(touch(tmp_path, SPOKEN)))} == expected


@pytest.mark.parametrize("lines", [["a/missing.wav"], ["filename,label", f"{SPOKEN[0]},a"], []])
def test_a_list_of_a_split_that_is_not_plain_is_refused(tmp_path, lines):
    table(tmp_path / "test.txt", lines)
    with pytest.raises(UserError, match=r"test\.txt is named like a split"):
        list_clips(touch(tmp_path, SPOKEN))


def test_without_lists_a_speaker_stays_in_one_split(tmp_path):
    assert len({(clip.path.name[:8], clip.split) for clip in split_clips(list_clips(touch(tmp_path, SPOKEN)))}) == 5


def test_a_sound_under_two_labels_is_noted(cli, tmp_path):
    for seed, (label, take) in enumerate(product("ab", range(6))):
        save(tmp_path / "src" / label / f"{take}.wav", noise(500, seed if take else 0))
    assert "more than one label: 1 (a/0.wav = b/0.wav)" in cli("prep", "audio", "src", "out", *SMALL).out
