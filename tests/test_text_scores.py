import json
import math

import pandas as pd
import pytest

from actlib.text_scores import bleu_errors, shuffled_bleu1, text_scores


def test_published_decodings_get_their_known_scores(cli, real):
    for expected in pd.read_csv(real / "zuco/decoded/scores.csv").to_dict("records"):
        printed = cli("score", real / f"zuco/decoded/{expected.pop('file')}.csv", "--json").out
        assert json.loads(printed) == pytest.approx(expected, abs=6e-6)


def test_scores_match_a_hand_count():
    scores, brevity = text_scores(["the cat sat"], ["the cat then sat"]), math.exp(1 - 4 / 3)
    expected = {
        "bleu1": brevity,
        "bleu2": brevity * 0.5**0.5,
        "bleu3": 0,
        "rouge1_p": 1,
        "rouge1_r": 0.75,
        "rouge2_r": 1 / 3,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_empty_predictions_score_0(cli, tmp_path):
    (tmp_path / "pairs.csv").write_text("reference,prediction\nA film.,\nNA,.\n")
    scores = json.loads(cli("score", "pairs.csv", "--json").out)
    assert (scores.pop("pairs"), scores.pop("distinct"), set(scores.values())) == (2, 2, {0})


def test_shuffling_gives_no_reading_its_own_sentence_and_errors_count_sentences():
    references = list("abcdefgh") * 3
    assert shuffled_bleu1(references, references) == 0
    half_right = list("abcdxxxx") * 3
    assert bleu_errors(half_right, references)["bleu1"] == pytest.approx((0.25 / 8) ** 0.5, rel=0.15)
