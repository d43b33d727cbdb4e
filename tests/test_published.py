"""What stands in results/ and the manual can be checked by a reader."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STUDIES = sorted(file.parent for file in (ROOT / "results").rglob("study.json"))
PAGES = [ROOT / "README.md", ROOT / "results/README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)
def test_a_published_table_is_whole_and_follows_from_its_runs(study, cli, tmp_path):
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
