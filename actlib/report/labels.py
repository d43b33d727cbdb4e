"""How metrics and their values are written."""

import math
import re

LABELS = {
    "eva_accuracy": "Eva. %",
    "test_accuracy": "Test %",
    "class_accuracy": "Class mean %",
    "seconds_per_epoch": "s/epoch",
    "distinct": "Distinct",
    "shuffled_bleu1": "BLEU-1, shuffled",
}


def label(metric: str) -> str:
    if match := re.fullmatch(r"(bleu|rouge)(\w)(_\w)?", metric):
        return f"{match[1]}-{match[2]}{match[3] or ''}".replace("_", " ").upper()
    return LABELS.get(metric) or metric.replace("_", " ").capitalize()


def phrase(metric: str) -> str:
    """The metric's name inside a sentence."""
    return label(metric) if re.match("bleu|rouge", metric) else metric.replace("_", " ")


def number(metric: str, value: float, sign: str = "") -> str:
    if math.isnan(value):
        return ""
    if metric == "distinct":
        return f"{value:{sign}.0f}"
    if re.search("bleu|rouge", metric):
        return f"{value:{sign}.4f}"
    if metric == "seconds_per_epoch":
        return f"{value:.2f}" if value >= 0.1 else f"{value:.3f}"
    return f"{value:{sign}.2f}" if metric in LABELS else f"{value:{sign}.4g}"
