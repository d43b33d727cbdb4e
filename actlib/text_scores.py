"""BLEU and ROUGE, from 0 to 1: sacrebleu's corpus BLEU on whitespace tokens without smoothing, and mean rouge-score."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import Tokenizer
from sacrebleu.metrics import BLEU

from actlib.metrics import Score, blocks_of
from actlib.storage import fingerprint

ORDERS = (1, 2, 3, 4)
ROUGES = ("rouge1", "rouge2", "rougeL")
# A character, with its marks, of a script that puts no spaces between words. The last class is Thai and its neighbours.
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]\p{Mark}*")
WORD = regex.compile(r"[\p{Letter}\p{Number}][\p{Letter}\p{Number}\p{Mark}]*")
MOST_ACCENTED = 0.001
"""The share of accented letters below which a text counts as English, which has them only in names and loanwords."""


class AnyScript(Tokenizer):
    """rouge-score's rule, that a word is a run of letters and digits, for letters beyond a to z."""

    def tokenize(self, text: str) -> list[str]:
        return WORD.findall(_spaced(text.casefold()))


def text_scores(predictions: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    counts = _counts(predictions, references).sum(0)
    scores = {f"bleu{order}": _bleu(counts, order) for order in ORDERS}
    scorer = RougeScorer(ROUGES, tokenizer=None if _is_english(references) else AnyScript())
    rouges = [
        scorer.score(reference, prediction) for prediction, reference in zip(predictions, references, strict=True)
    ]
    for kind in ROUGES:
        means = np.mean([rouge[kind] for rouge in rouges], axis=0)
        scores |= {f"{kind}_{part}": float(mean) for part, mean in zip("prf", means, strict=True)}
    return {**scores, "distinct": len(set(predictions))}


def bleu_scores(predictions: Sequence[str], references: Sequence[str]) -> dict[str, Score]:
    """With the jackknife over sentences, since several readings of one are not independent."""
    counts, blocks = _counts(predictions, references), blocks_of(np.array(references))
    rests = [counts[blocks != block].sum(0) for block in np.unique(blocks) if blocks.any()]
    return {f"bleu{n}": Score(_bleu(counts.sum(0), n), [_bleu(rest, n) for rest in rests]) for n in ORDERS}


def shuffled(predictions: Sequence[str], references: Sequence[str]) -> list[str]:
    """The predictions, moved so that each reference gets the decoding of another sentence's input.

    An input's decoding depends on nothing else, so moving the predictions is the same as decoding moved inputs.
    """
    order = np.argsort([fingerprint(reference) for reference in references], kind="stable")
    # Readings of one sentence now lie together, and a shift by the longest such stretch parts them all.
    moved = np.roll(order, max(Counter(references).values()))
    return [predictions[k] for k in moved[np.argsort(order)]]


def _is_english(references: Sequence[str]) -> bool:
    """Whether rouge-score's own tokenizer will do. It drops all but a to z, and published English scores include that.

    Only the references decide, so that all decoders of one test set are scored in the same way.
    """
    letters = regex.findall(r"\p{Letter}", _spaced(" ".join(references)))
    foreign = "".join(letter for letter in letters if not letter.isascii())
    return len(foreign) < MOST_ACCENTED * len(letters) and not regex.search(r"\P{Latin}", foreign)


def _spaced(text: str) -> str:
    """The text with its accents encoded in one way, and each character of an unspaced script made a word."""
    return UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFC", text))


def _counts(predictions: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """For each pair: matched n-grams, all n-grams, and the two lengths."""
    bleu = BLEU(tokenize="none", smooth_method="none", effective_order=True)
    scores = [bleu.sentence_score(_spaced(p), [_spaced(r)]) for p, r in zip(predictions, references, strict=True)]
    return np.array([[*score.counts, *score.totals, score.sys_len, score.ref_len] for score in scores])


def _bleu(counts: np.ndarray, order: int) -> float:
    matched, total, (length, wanted) = (part.tolist() for part in np.split(counts, [len(ORDERS), 2 * len(ORDERS)]))
    return BLEU.compute_bleu(matched[:order], total[:order], length, wanted, "none", max_ngram_order=order).score / 100
