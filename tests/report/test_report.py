import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from actlib.errors import UserError
from actlib.report.latex import latex
from actlib.report.markup import Table
from actlib.report.sweep import Sweep
from actlib.report.tables import tables
from actlib.report.writing import write_report
from actlib.tasks.task import UNKNOWN, Definition

RELEASED = Path(__file__).parents[2] / "results/table2-5-seeds"


def tool(name, *arguments, cwd):
    if not shutil.which(name):
        pytest.skip(f"needs {name}: install TeX Live and Poppler")
    done = subprocess.run([name, *arguments], cwd=cwd, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


def test_the_page_of_a_partial_sweep_is_whole_and_keeps_text_as_text(cli, page, made_up, runs, tmp_path):
    runs[made_up.hostile] = made_up.answers(1)
    made_up(tmp_path / "out", runs, planned=3, layout={"paper": {"relu": {"test_score": 96.4}}})
    cli("report", "out")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "out/report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert "2 of 18 runs are missing" in page.inner_text(".notes")
    assert re.match(r"relu\t90.10 ± \d.\d\d\t96.4", page.locator("tr").nth(1).inner_text())
    assert "over up to 3 seeds and the test sample" in page.inner_text("h3")
    assert (page.locator("b").count(), page.inner_text("pre")) == (0, f"actlib {made_up.hostile}")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 5
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_text_stays_text_in_markdown_and_csv(cli, made_up, tmp_path):
    made_up(tmp_path / "out", {made_up.hostile: [None]})
    assert made_up.hostile in cli("report", "out").out
    assert r"| =\<b\>\&%\_\$x^{\$\|\*" in (tmp_path / "out/table.md").read_text("utf-8")
    lines = list(csv.reader((tmp_path / "out/table.csv").read_text("utf-8").splitlines()))
    assert lines[1] == [f"'{made_up.hostile}", "test_score", "", "", "", "", "0", "1"]


def test_the_latex_table_has_a_label_display_names_minus_signs_and_the_best_marked(made_up, runs, tmp_path):
    sweep = made_up(tmp_path, {"relu": runs["relu"], "leaky_relu+bn": runs["down"], "wild": [None, *runs["up"]]})
    text = latex("Table 2", "Title", [], tables(sweep))
    assert r"\label{tab:table-2}" in text
    assert r"ReLU & \textbf{\boldmath 90.10" in text
    assert "Leaky ReLU+bn & ReLU & $-$9.93" in text
    assert r"wild\textsuperscript{a} & 96" in text
    assert r"\textsuperscript{a}\,1 of 4 diverged." in text


@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_table_compiles_whatever_the_names(made_up, tmp_path, packages):
    every = "".join(map(chr, range(0x250)))
    names = [made_up.hostile, "*a", "[b]", "c--d", r"\input{x}"]
    table = Table(
        made_up.hostile, ["Row", made_up.hostile], [[name, "-1.5e-05"] for name in names], frozenset({(0, 1)})
    )
    (tmp_path / "table.tex").write_text(latex(made_up.hostile, made_up.hostile, [every], [table]), "utf-8")
    document = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}\input{{table}}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    tool("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper", cwd=tmp_path)
    printed = tool("pdftotext", "paper.pdf", "-", cwd=tmp_path)
    assert [text for text in ("*a", "[b]", "c--d", "input{x}", "[U+5B57]", "−1.5") if text not in printed] == []


def test_a_pdf_figure_is_one_column_wide_and_names_departures_but_has_no_title(made_up, runs, tmp_path):
    made_up(tmp_path, runs, layout={"departures": ["Stand-in data."]})
    write_report(tmp_path)
    text = " ".join(tool("pdftotext", "figures/test_score.pdf", "-", cwd=tmp_path).split())
    assert ("Stand-in data." in text, "ReLU" in text, "Made up" in text) == (True, True, False)
    assert re.search(r"Page size: +244\.8 ", tool("pdfinfo", "figures/test_score.pdf", cwd=tmp_path))


def test_many_metrics_go_on_in_another_table(made_up, runs, tmp_path):
    sweep = made_up(tmp_path, runs, layout={"tables": {"Scores": ["test_score", *"abcdefg"]}})
    assert [len(table.header) for table in tables(sweep)[:2]] == [7, 3]


def test_figures_are_drawn_again_only_when_something_changed(made_up, python, tmp_path):
    code = "import sys, actlib.cli; actlib.cli.main(['report', '.']); print(*sys.modules)"
    made_up(tmp_path, {"relu": made_up.answers(90)})
    write_report(tmp_path)
    before = (picture := tmp_path / "figures/test_score.png").read_bytes()
    assert not {"matplotlib", "pandas", "scipy.stats"} & set(python("-c", code, cwd=tmp_path).out.split())
    made_up(tmp_path, {"relu": made_up.answers(80)}, lambda row, seed: {"layers": {}, "details": {}})
    write_report(tmp_path)
    assert picture.read_bytes() != before
    assert not (tmp_path / "figures/dead_units.png").exists()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [("relu/seed0/result.json", "{", "damaged"), ("study.json", '{"format": 3}', "Upgrade actlib")],
)
def test_a_damaged_or_newer_file_is_named(cli, made_up, tmp_path, file, content, message):
    made_up(tmp_path / "out", {"relu": [None]})
    (tmp_path / "out" / file).write_text(content)
    error = cli("report", "out", status=2).err
    assert file in error
    assert message in error


def test_a_study_that_cannot_be_known_to_equal_another_is_read_alone(made_up, runs, tmp_path):
    definitions = {"relu": Definition({"the data": UNKNOWN})}
    for folder, seeds in {"a/inner": 3, "a": 2, "b": 1}.items():
        sweep = made_up(tmp_path / folder, {"relu": runs["relu"][:seeds]}, definitions=definitions)
        assert len(sweep.results) == seeds
    with pytest.raises(UserError, match="different studies"):
        Sweep.read(tmp_path)


@pytest.mark.parametrize("name", ["table2", "compare"])
def test_shards_of_the_first_format_merge_if_they_agree(tmp_path, name):
    content = json.loads((RELEASED / "study.json").read_text("utf-8")) | {"name": name}
    for shard, seeds in {"a": "seed[01]", "b": "seed[234]"}.items():
        shutil.copytree(RELEASED, tmp_path / shard, ignore=shutil.ignore_patterns(seeds, "figures"))
        (tmp_path / shard / "study.json").write_text(json.dumps(content))
    assert (len(Sweep.read(tmp_path / "a").results), len(Sweep.read(tmp_path).results)) == (15, 25)
    content["definitions"]["gelu"] = "another"
    (tmp_path / "b/study.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match="different studies"):
        Sweep.read(tmp_path)
