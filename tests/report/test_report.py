import csv
import json

import pytest

from actlib.report.sweep import Sweep
from actlib.report.verdict import marks, verdict
from actlib.study.store import Layout, Study, enrol
from actlib.tasks.task import Data

HOSTILE = "=<b>&%_$x^{$|*"


def write_runs(out, scores, metric="test_accuracy", extra=lambda row: {}, planned=None, **layout):
    """Run folders with made-up scores by row and seed. None is a diverged run."""
    layout = Layout("Made up", {"Scores": [metric]}, metric, next(iter(scores)), **layout)
    seeds = {row: list(range(planned or len(values))) for row, values in scores.items()}
    enrol(
        out, Study("made up", {"epochs": 2, "note": HOSTILE}, Data(HOSTILE, "0"), layout, seeds, [f"actlib {HOSTILE}"])
    )
    for row, values in scores.items():
        for seed, value in enumerate(values):
            (folder := out / row / f"seed{seed}").mkdir(parents=True)
            (folder / "history.csv").write_text(f"epoch,train_loss,eva_accuracy\n1,2,50\n2,1,{value or 0}\n")
            result = {
                "format": 1,
                "seed": seed,
                "diverged": value is None,
                "metrics": {}
                if value is None
                else {metric: value, "seconds_per_epoch": 1, "eva_accuracy": 1, **extra(row)},
                "errors": {metric: 0.01},
                "details": {"classes": [HOSTILE, "b"], "confusion": [[3, 1], [0, 4]], "references": 100},
                "layers": {"activation1": {"dead": 0.5, "saturated": 0, "shape": []}},
                "versions": {"keras": "3"},
                "hardware": {"processor": "CPU", "threads": 1, "gpu": None},
            }
            (folder / "result.json").write_text(json.dumps(result))
    return Sweep.read(out)


SCORES = {
    "relu": [90, 91, 92],
    "up": [95, 96.1, 97],
    "down": [80, 81.1, 82],
    "same": [91, 90, 92.5],
    "lost": [None, None, 9],
}


def test_the_verdict_sorts_rows_by_the_evidence(tmp_path):
    assert verdict(write_runs(tmp_path, SCORES)) == (
        "By test accuracy, on this evidence, up is better than relu; down is worse than relu; "
        "same cannot be told apart from relu; lost has too few scored seeds to compare with relu."
    )


def test_where_lower_is_better_the_verdict_turns_round(tmp_path):
    assert "down is better than relu" in verdict(write_runs(tmp_path, SCORES, "test_rmse", higher_is_better=False))


def test_one_seed_names_no_winner_and_gives_the_sampling_error(tmp_path):
    said = verdict(write_runs(tmp_path, {"relu": [10], "gelu": [90]}))
    assert "gelu" not in said
    assert "±0.02" in said


def test_rows_that_diverged_collapsed_or_match_their_control_are_marked(tmp_path):
    scores = {"good": [0.5], "weak": [0.11], "guessing": [0.3], "stuck": [0.5], "lost": [None], "noise": [0.1]}

    def extra(row):
        return {"distinct": 4 if row == "stuck" else 90, "shuffled_bleu1": 0.3 if row == "guessing" else 0.05}

    sweep, doubt = write_runs(tmp_path, scores, "bleu1", extra, control="noise"), ["no better than control"]
    assert [marks(sweep, row) for row in scores] == [[], doubt, doubt, ["collapsed"], ["diverged"], []]


def test_the_page_of_a_partial_sweep_is_whole_and_keeps_text_as_text(cli, page, tmp_path):
    write_runs(tmp_path / "out", {**SCORES, HOSTILE: [1]}, planned=3, paper={"relu": {"test_accuracy": 96.4}})
    cli("report", "out")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "out/report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert "2 of 18 runs are missing" in page.inner_text(".notes")
    assert page.locator("tr").nth(1).inner_text().split("\t")[:3] == ["relu", "91.00 ± 2.48", "96.4"]
    assert (page.locator("b").count(), page.inner_text("pre")) == (0, f"actlib {HOSTILE}")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 5
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_text_stays_text_in_markdown_latex_and_csv(cli, tmp_path):
    write_runs(tmp_path / "out", {HOSTILE: [1]})
    assert HOSTILE in cli("report", "out").out
    assert r"| =\<b\>\&%\_\$x^{\$\|\* |" in (tmp_path / "out/table.md").read_text()
    assert (
        r"=\textless{}b\textgreater{}\&\%\_\$x\textasciicircum{}\{\$\textbar{}* &"
        in (tmp_path / "out/table.tex").read_text()
    )
    assert list(csv.reader((tmp_path / "out/table.csv").read_text().splitlines()))[1][0] == f"'{HOSTILE}"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [("relu/seed0/result.json", "{", "damaged"), ("study.json", '{"format": 2}', "Upgrade actlib")],
)
def test_a_damaged_or_newer_file_is_named(cli, tmp_path, file, content, message):
    write_runs(tmp_path / "out", {"relu": [1]})
    (tmp_path / "out" / file).write_text(content)
    error = cli("report", "out", status=2).err
    assert file in error
    assert message in error


def test_different_studies_are_not_merged(cli, tmp_path):
    write_runs(tmp_path / "a", {"relu": [1]})
    write_runs(tmp_path / "b", {"relu": [1]})
    (study := tmp_path / "b/study.json").write_text(
        study.read_text().replace('"fingerprint": "0"', '"fingerprint": "1"')
    )
    assert "different studies" in cli("report", ".", status=2).err
