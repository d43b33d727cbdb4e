import json
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import pytest

from actlib.errors import UserError
from actlib.models import bart_files
from actlib.tasks.eeg import EegSettings, EegTask

SIZES = {"vocab_size": 50265, "model_type": "bart"}
BASE = {"d_model": 768, "encoder_layers": 6, "decoder_layers": 6, "encoder_ffn_dim": 3072, "decoder_ffn_dim": 3072}
LARGE = {"d_model": 1024, "encoder_layers": 12, "decoder_layers": 12, "encoder_ffn_dim": 4096, "decoder_ffn_dim": 4096}


def memory(bart, **settings):
    return EegTask(EegSettings(bart=str(bart), **settings), records=None).memory


def test_memory_comes_from_the_config_and_not_from_the_name(tmp_path):
    for name, shape in {"database": LARGE, "mine": BASE}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(SIZES | shape))
    # The published counts of weights.
    assert bart_files.read_shape(str(tmp_path / "database")).weights == pytest.approx(406e6, rel=0.01)
    assert bart_files.read_shape("facebook/bart-base").weights == pytest.approx(139e6, rel=0.01)
    assert memory("tiny") < memory(tmp_path / "mine") == memory("facebook/bart-base") < memory(tmp_path / "database")
    assert memory(tmp_path / "mine", batch_size=64) > memory(tmp_path / "mine")


@pytest.mark.parametrize(
    ("config", "message"), [(None, "No such file"), ("{", "Expecting"), (json.dumps(SIZES), "has no 'd_model'")]
)
def test_a_folder_without_a_sound_config_is_refused(tmp_path, config, message):
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(UserError, match=message):
        memory(tmp_path)


def test_a_mistyped_folder_is_not_taken_for_a_name_on_the_hub(tmp_path):
    with pytest.raises(UserError, match="there is no such folder"):
        memory(tmp_path / "absent")


@pytest.mark.parametrize(
    ("installed", "message"),
    [
        ({}, "needs transformers, which is not installed"),
        ({"transformers": "5.1.0", "tokenizers": "0.22.0"}, "5.1.0 is installed"),
        ({"transformers": "4.54.1", "tokenizers": "0.21.4"}, "needs tf-keras"),
    ],
)
def test_without_the_extra_the_table_says_what_to_install(cli, monkeypatch, installed, message):
    def version(package):
        if package not in installed:
            raise PackageNotFoundError(package)
        return installed[package]

    monkeypatch.setattr(bart_files, "version", version)
    printed = cli("run", "eeg", "--quick", status=2).err
    assert message in printed
    assert "actlib[eeg]" in printed
    assert not list(Path().iterdir())


def test_an_environment_set_up_for_pytorch_still_gets_bart(python, monkeypatch):
    monkeypatch.setenv("USE_TF", "0")
    monkeypatch.setenv("USE_TORCH", "1")
    code = "from actlib.models.bart_source import tiny; print(tiny(['a b'])[0].config.vocab_size)"
    assert python("-c", code).out == "6\n"
