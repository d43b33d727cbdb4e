"""What stands in results/ and the manual can be checked by a reader."""

import json
import re
import shutil
from pathlib import Path
from statistics import median

import pytest

from actlib.experiments import verdict_simulation as simulation

ROOT = Path(__file__).parents[1]
STUDIES = sorted(file.parent for file in (ROOT / "results").rglob("table.md"))
PAGES = [ROOT / "README.md", ROOT / "results/README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)
def test_a_published_table_is_whole_and_follows_from_its_runs(study, cli, tmp_path, monkeypatch):
    if not (study / "study.json").exists():  # A summary, whose studies are drawn in their own turn.
        monkeypatch.setattr("actlib.report.writing._drawings", lambda sweep: [])
    shutil.copytree(study, tmp_path / "copy", ignore=shutil.ignore_patterns("table.*", "report.html", "figures"))
    cli("report", "copy")
    rebuilt = (tmp_path / "copy/table.md").read_text("utf-8")
    assert rebuilt == (study / "table.md").read_text("utf-8")
    assert "missing" not in rebuilt


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_link_in_the_manual_leads_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8"))
    ]
    assert len(links) > 30
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / (name or page.name)
        assert target.exists(), f"{page.name}: {link}"
        assert not anchor or anchor in anchors(target), f"{page.name}: {link}"


def test_the_published_simulation_follows_from_the_code():
    rates = [simulation.winners(simulation.accuracy, simulation.Models(), 2, size) for size in (50, 10_000)]
    published = (ROOT / "results/verdict-simulation.md").read_text("utf-8")
    assert f"| 50 | {100 * rates[0]:.1f} |" in published
    assert f"| 10,000 | {100 * rates[1]:.1f} |" in published


def test_every_ratio_in_the_manual_is_one_that_was_measured():
    lines = [line for file in (ROOT / "results/speed").iterdir() for line in json.loads(file.read_text())["lines"]]
    measured = {tuple(f"{of(line['ratios']):.2f}" for of in (median, min, max)) for line in lines if line["ratios"]}
    printed = re.findall(r"([\d.]+)x\W* \(([\d.]+)\W([\d.]+)\)", (ROOT / "docs/performance.md").read_text("utf-8"))
    assert len(printed) > 60
    assert set(printed) <= measured
