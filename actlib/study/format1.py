"""Reads what actlib 0.1 wrote as if it had today's format."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from actlib.metrics import ACCURACIES, LOSSES, SECONDS, TEXT_SCORES, Metric
from actlib.rows import parse_row
from actlib.tasks.definition import CURVE
from actlib.tasks.task import UNKNOWN, Definition
from actlib.text_marks import text_marks

UNRECORDED = "what actlib 0.1 computed"


def study(content: dict[str, Any]) -> dict[str, Any]:
    layout, is_own = dict(content["layout"]), content["name"] == "compare"
    name, higher_is_better = layout["score"].removeprefix("test_"), layout.pop("higher_is_better")
    metrics = [*LOSSES, SECONDS]
    if content["data"]["kind"] == "zuco":
        metrics, criterion = [*metrics, *TEXT_SCORES], "eva_loss"
    elif name in ("accuracy", "class_accuracy"):
        metrics, criterion = [*metrics, *ACCURACIES], "eva_accuracy"
    else:
        metrics, criterion = [*metrics, *Metric.of_splits(name, higher_is_better)], f"eva_{name}"
    rate = content["settings"].get("learning_rate")
    definitions = {
        row: Definition({UNRECORDED: UNKNOWN}) if is_own else Definition({CURVE: curve}, rate)
        for row, curve in {row: content["definitions"].get(row, UNKNOWN) for row in content["seeds"]}.items()
    }
    rows = {row: parse_row(row, row.split("+")[1:], has_widths=True) for row in content["seeds"]}
    return content | {
        "layout": layout,
        "metrics": {metric.name: asdict(metric) for metric in metrics},
        "criterion": criterion,
        "rows": {name: asdict(row) for name, row in rows.items()},
        "definitions": {row: asdict(definition) for row, definition in definitions.items()},
    }


def is_unverifiable(definitions: Mapping[str, Definition]) -> bool:
    """`compare` once recorded too little to notice most edits of a model."""
    return any(UNRECORDED in definition.parts for definition in definitions.values())


def result(content: dict[str, Any]) -> dict[str, Any]:
    metrics = content["metrics"]
    added: dict[str, Any] = {"jackknife": {}, "floors": {}, "marks": [], "weights": None}
    if "distinct" in metrics:
        added["floors"] = {"shuffled inputs": {"value": metrics["shuffled_bleu1"]}}
        added["marks"] = text_marks(metrics["distinct"], content["details"]["references"])
    return content | added | {"learning_rate": content["settings"].get("learning_rate")}
