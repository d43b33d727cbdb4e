import json
import math
import unicodedata

import pandas as pd
import pytest

from actlib.text_scores import bleu_scores, shuffled, text_scores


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


@pytest.mark.parametrize(
    ("reference", "three_of_four_words"),
    [
        ("Кот спит на окне", "кот спит на полу"),
        ("Η γάτα κοιμάται εδώ", "Η γάτα κοιμάται εκεί"),
        ("القطة تنام على النافذة", "القطة تنام على الأرض"),
        ("बिल्ली खिड़की पर है", "बिल्ली खिड़की पर हो"),
        ("고양이가 창문 위에서 잔다", "고양이가 창문 위에서 논다"),
        ("猫在睡觉", "猫在睡着"),
        ("ねこだよ", "ねこだね"),
        ("น้ำดีมี", "น้ำดีที่"),
        ("il a tout été", "il a tout ôté"),
        ("mèo ở nhà bà", "mèo ở nhà bố"),
    ],
)
def test_words_of_any_script_count(reference, three_of_four_words):
    same = text_scores([unicodedata.normalize("NFD", reference)], [reference])
    assert same == pytest.approx(dict.fromkeys(same, 1))
    near = text_scores([three_of_four_words], [reference])
    assert (near["rouge1_f"], near["rouge2_f"]) == pytest.approx((3 / 4, 2 / 3))


def test_one_russian_sentence_counts_among_many_english_ones():
    texts = ["the cat sleeps on the window sill all day long"] * 300 + ["кот спит"]
    assert text_scores(texts, texts)["rouge2_f"] == 1


def test_empty_predictions_score_0(cli, tmp_path):
    (tmp_path / "pairs.csv").write_text("reference,prediction\nA film.,\nNA,.\n")
    scores = json.loads(cli("score", "pairs.csv", "--json").out)
    assert (scores.pop("pairs"), scores.pop("distinct"), set(scores.values())) == (2, 2, {0})


def test_shuffling_gives_no_reading_its_own_sentence_and_errors_count_sentences():
    references = list("abcdefgh") * 3
    assert bleu_scores(shuffled(references, references), references)["bleu1"].value == 0
    half_right = list("abcdxxxx") * 3
    assert bleu_scores(half_right, references)["bleu1"].error == pytest.approx((0.25 / 8) ** 0.5, rel=0.15)
