import csv

import pytest

from actlib.report import overview_figure
from actlib.report.summary import as_text, write_summary
from actlib.tasks.task import Data


@pytest.fixture
def suite(made_up, tmp_path):
    """Three tasks. In `error` lower is better, `text` alone can take the gated row, and `late` has not begun."""
    answers = made_up.answers

    def changes(row, seed):
        return {"metrics": {"seconds_per_epoch": 8}} if row == "gelu" else {}

    text = {"relu": answers(80, 80.2, 80.1), "gelu": answers(90, 90.1, 90.2), "swiglu": answers(95, 95, 95.3)}
    error = {"relu": answers(20, 20.2, 20.1), "gelu": answers(10, 10.1, 10.2), "sine": answers(1, 1, None)}
    folder = tmp_path / "suite"
    made_up(folder / "text", text, changes, data=Data("plays", "1"))
    made_up(folder / "error #1", error, higher_is_better=False, skipped={"swiglu": "It is gated."})
    made_up(folder / "late", {"relu": [], "gelu": []}, planned=3, data=Data("later", "2"))
    return folder


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("actlib.report.writing._drawings", lambda sweep: [])
    monkeypatch.setattr("actlib.report.summary._drawings", lambda summary: [])


def test_the_summary_gives_gains_ranks_and_costs(suite, no_figures, tmp_path):
    summary = write_summary([suite / "text", suite / "error #1", suite / "late"], tmp_path / "out")
    assert {row: summary.ranks(row) for row in summary.rows} == {
        "gelu": [2, 1], "relu": [3, 2], "swiglu": [1], "sine": [3]
    }  # fmt: skip
    assert summary.rows[0] == "gelu"
    assert summary.time("gelu") == pytest.approx(2)
    with (tmp_path / "out/table.csv").open() as file:
        lines = {(line["row"], line["task"]): line for line in csv.DictReader(file)}
    assert [float(lines["gelu", task]["gain"]) for task in ("text", "error #1")] == pytest.approx([10, 10])
    assert [lines[key]["standing"] for key in [("swiglu", "error #1"), ("gelu", "late"), ("sine", "error #1")]] == [
        "not run", "missing", "unstable"
    ]  # fmt: skip
    text = as_text(summary)
    assert "gelu is better in text and error #1" in text
    assert "In error #1: swiglu was not run: It is gated." in text
    assert "In late: Partial: 6 of 6 runs are missing" in text


def test_the_overview_has_each_gain_in_its_place_and_ranks_only_rows_that_met_in_every_task(
    suite, no_figures, tmp_path
):
    summary = write_summary([suite / "text", suite / "error #1", suite / "late"], tmp_path / "out")
    (axes,) = overview_figure.drawing(summary).figure.axes
    lines = {name.get_text(): [] for name in axes.get_yticklabels()}
    for text in sorted(axes.texts, key=lambda text: text.get_position()):
        lines[list(lines)[text.get_position()[1]]].append(text.get_text())
    assert lines == {
        "GELU": ["+10 ↑", "+10 ↑", "missing", "1.5", "2.00x"],
        "ReLU": ["baseline", "baseline", "missing", "2.5", "1.00x"],
        "SwiGLU": ["+15 ↑", "not run", "not run", "1.00x"],
        "Sine": ["not run", "+19, 1 diverged", "not run", "1.00x"],
    }
    assert axes.get_xticklabels()[1].get_text().split() == ["fall", "in", "test", "score"]


def test_the_overview_does_not_show_a_wild_failure_as_a_draw(made_up, no_figures, tmp_path):
    floors = {"a constant guess": made_up.score(made_up.answers(50)[0])}
    runs = {"relu": made_up.answers(80, 81, 80), "sine": made_up.answers(1, 80, 2)}
    made_up(tmp_path / "a", runs, lambda row, seed: {"floors": floors})
    made_up(tmp_path / "b", runs, data=Data("other", "1"))
    summary = write_summary([tmp_path / "a", tmp_path / "b"], tmp_path / "out")
    assert summary.outcomes["sine"]["a"].standing == "unclear"
    (axes,) = overview_figure.drawing(summary).figure.axes
    cells = {text.get_position(): text.get_text() for text in axes.texts}
    assert [cells[0, 1], cells[1, 1]] == ["no skill shown", "\N{MINUS SIGN}53"]


def test_a_row_does_not_lead_for_being_the_only_one_in_every_task(made_up, no_figures, tmp_path):
    made_up(tmp_path / "a", {"relu": made_up.answers(50), "elu": made_up.answers(90)})
    made_up(tmp_path / "b", {"relu": made_up.answers(50), "gelu": made_up.answers(90)}, data=Data("other", "1"))
    text = " ".join(as_text(write_summary([tmp_path / "a", tmp_path / "b"], tmp_path / "out")).split())
    assert "name no leader" in text and "best mean rank" not in text


def test_a_folder_of_different_studies_gets_a_summary_that_links_to_each(cli, page, suite):
    assert "Activations over 3 tasks" in cli("report", "suite").out
    page.goto((suite / "report.html").as_uri())
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 2
    assert page.locator("b").count() == 0
    page.click("a:text('error #1')")
    assert page.url == (suite / "error #1/report.html").as_uri()
    assert "gelu is better than relu" in page.inner_text(".verdict")


def test_shards_are_one_task_and_folders_of_one_name_are_told_apart(cli, made_up, no_figures, tmp_path):
    made_up(tmp_path / "a/runs", {"relu": made_up.answers(50), "elu": made_up.answers(50)})
    made_up(tmp_path / "shard", {"gelu": made_up.answers(60)})
    made_up(tmp_path / "b/runs", {"relu": made_up.answers(50)}, data=Data("other", "1"))
    summary = write_summary([tmp_path / name for name in ("a", "shard", "b", "a")], tmp_path / "out")
    assert {task: sweep.rows for task, sweep in summary.sweeps.items()} == {
        "a/runs": ["relu", "elu", "gelu"], "b/runs": ["relu"]
    }  # fmt: skip
    assert summary.ranks("relu") == [2.5]
    assert "In a/runs: There are too few seeds" in as_text(summary)  # In b/runs, one row has no gain to doubt.
    assert "gelu" in summary.pages["a/runs"].read_text("utf-8")
    assert "Made up" in cli("report", "a", "shard", "--out", "one").out


def test_a_summary_replaces_nothing_else(cli, suite, no_figures, tmp_path):
    assert "need --out" in cli("report", "suite/text", "suite/late", status=2).err
    assert "holds a study" in cli("report", "suite", "--out", "suite/text", status=2).err
    assert "holds a study" in cli("report", "suite/late", "--out", "suite/text", status=2).err
    (tmp_path / "table.csv").write_text("mine")
    assert "not from actlib" in cli("report", "suite", "--out", ".", status=2).err
    assert "is a file" in cli("report", "suite", "--out", "table.csv", status=2).err
    assert (tmp_path / "table.csv").read_text() == "mine"
