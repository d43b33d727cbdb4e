"""The audio and EEG experiments from end to end, on the data that `--quick` makes."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from actlib.experiments import eeg_bleu_rouge, table1_mlp_widths, table2_mlp_activations, table6_cnn_activations
from actlib.experiments.bench.matlab_files import write_mat
from actlib.tasks.task import Data


def test_each_experiment_has_the_papers_rows():
    modules = table1_mlp_widths, table2_mlp_activations, table6_cnn_activations, eeg_bleu_rouge
    assert [len(module.EXPERIMENT.rows) for module in modules] == [9, 5, 12, 15 + 2]


def test_a_study_says_where_it_departs_from_the_paper():
    experiment = table2_mlp_activations.EXPERIMENT
    mnist, other = Data("MNIST", "", is_papers=True), Data("Fashion", "")
    assert experiment.layout_for(experiment.settings, mnist) == experiment.layout
    shortened = experiment.layout_for(replace(experiment.settings, epochs=3), mnist)
    assert shortened.departures == ["Not the paper's protocol: epochs 3."]
    assert shortened.paper["selu"]["test_accuracy"] == 97.0
    elsewhere = experiment.layout_for(experiment.settings, other)
    assert "stand-in" in elsewhere.departures[0]
    assert not elsewhere.paper


def test_the_cnn_learns_synthesised_sound_and_predicts_as_it_was_tested(cli, tmp_path):
    printed = cli("run", "table6", "--quick", "--only", "gelu+bn+dr", "--out", "out").out
    assert "synthesised" in printed
    assert "stand-in" in printed
    assert "batch_size 8" in printed
    assert "Paper" not in printed
    result = json.loads((tmp_path / "out/gelu+bn+dr/seed0/result.json").read_text())
    assert result["metrics"]["test_accuracy"] > 60  # Chance is 25.
    assert np.sum(result["details"]["confusion"], 1).tolist() == [6] * 4
    assert (tmp_path / "out/figures/confusion.pdf").exists()

    from actlib.data_prep.audio.sources import list_clips
    from actlib.data_prep.audio.splitting import split_clips

    clips = [clip for clip in split_clips(list_clips(tmp_path / "out/data/synthesised sound")) if clip.split == "test"]
    lines = cli("predict", "out/gelu+bn+dr/seed0", *(clip.path for clip in clips)).out.splitlines()[1:]
    right = np.mean([line.split(",")[1] == clip.label for line, clip in zip(lines, clips, strict=True)])
    assert 100 * right == pytest.approx(result["metrics"]["test_accuracy"], abs=1e-3)
    assert "gelu+bn+dr" in cli("run", "table6", "--quick", "--only", "gelu+dr+bn", "--out", "out", status=2).err


def test_the_decoder_reads_a_simulated_signal_and_not_noise(cli, tmp_path):
    printed = cli("run", "eeg", "--quick", "--activations", "poly3", "--out", "out").out
    assert "simulated" in printed
    assert "no better than control" not in printed
    bleu = pd.read_csv(tmp_path / "out/table.csv").query("metric == 'bleu1'").set_index("row")["mean"]
    assert bleu["poly3"] > 2 * bleu["relu+noise"]
    assert json.loads(cli("score", "out/poly3/seed0/predictions.csv", "--json").out)["bleu1"] == pytest.approx(
        bleu["poly3"]
    )
    assert {"bleu1.png", "bleu2.png", "learnt_shapes.png"} <= {
        file.name for file in (tmp_path / "out/figures").iterdir()
    }

    from actlib.data_prep.zuco.simulated import simulate

    (recording,) = simulate([text := "That quiet poet hid some maps alone."], 1, 0)
    words = [(word, [np.tile(vector[:, None], 5)]) for word, vector in zip(recording.words, recording.eeg, strict=True)]
    decoded = cli("predict", "out/poly3/seed0", write_mat(tmp_path / "new.mat", [(text, words)], "7.3")).out
    assert decoded.splitlines()[1].split(",")[1:] == [text, text]


def test_curves_draws_every_activation(cli, tmp_path):
    assert (tmp_path / cli("curves").out.strip()).read_bytes().startswith(b"\x89PNG")


def test_a_wrong_bart_is_named_and_leaves_the_folder_free(cli, tmp_path):
    (tmp_path / "no bart").mkdir()
    error = cli("run", "eeg", "--quick", "--only", "relu", "--set", "bart=no bart", "--out", "out", status=2).err
    assert "facebook/bart-base" in error
    assert not (tmp_path / "out/study.json").exists()
