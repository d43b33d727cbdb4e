"""Writes one summary over several studies."""

import math
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from actlib.errors import UserError
from actlib.sheets import sheet_text
from actlib.storage import write_text
from actlib.study.store import STUDY

from .latex import latex
from .marks import marks
from .markup import Table, markdown, plain_text
from .ranking import Outcome, Summary
from .shards import Shards, find_studies
from .sweep import Sweep
from .tables import spread
from .verdict import listed, notes, verdict
from .writing import TEMPLATES, claim, footnote, pictures, write_sweep

if TYPE_CHECKING:
    from .figures import Drawing

COLUMNS = ["row", "task", "metric", "against", "gain", "low", "high", "p", "standing", "rank", "time"]
MOST_TASKS = 5
"""In one table. Further ones go on in another."""
ARROWS = {"better": " ↑", "worse": " ↓"}


def write_summary(folders: Iterable[Path], out: Path) -> Summary:
    """Bring each study's own report up to date, and write report.html, the tables and figures over all to `out`."""
    studies = _named(find_studies(folders))
    if (out / STUDY).exists():
        raise UserError(f"{out} holds a study, whose report the summary would replace. Choose another output folder.")
    lock = claim(out)
    homes = {task: shards.home or out / "merged" / task for task, shards in studies.items()}
    sweeps = {task: write_sweep(partial(Sweep.of, shards), homes[task]) for task, shards in studies.items()}
    summary = Summary(sweeps, {task: home / "report.html" for task, home in homes.items()})
    title, said, noted, tables = _title(summary), _verdict(summary), _notes(summary), _tables(summary)
    caveats = " ".join(_by_task({task: [footnote(sweep)] for task, sweep in sweeps.items()}))
    source = [summary.outcomes, [sweep.score for sweep in sweeps.values()], caveats]

    with lock:
        page = TEMPLATES.get_template("summary.html.jinja").render(
            heading=title,
            subheading=listed(list(sweeps)),
            verdict=said,
            notes=noted,
            tables=tables,
            pictures=pictures(out, source, lambda: _drawings(summary), title, caveats),
            tasks=[(task, _link(summary.pages[task], out), each.study, verdict(each)) for task, each in sweeps.items()],
        )
        write_text(out / "report.html", page)
        write_text(out / "table.csv", sheet_text(COLUMNS, _lines(summary)))
        write_text(out / "table.md", markdown(title, [said, *noted], tables))
        write_text(out / "table.tex", latex("summary", title, noted, tables))
    return summary


def as_text(summary: Summary) -> str:
    return plain_text(_title(summary), [_verdict(summary), *_notes(summary)], _tables(summary))


def _named(studies: Sequence[Shards]) -> dict[str, Shards]:
    """A task is called by its folder, with as many of the folders above as it takes to tell it from the others."""
    paths = [shards.first.resolve().parts[1:] for shards in studies]

    def name(parts: tuple[str, ...]) -> str:
        depths = (depth for depth in range(1, len(parts)) if sum(o[-depth:] == parts[-depth:] for o in paths) == 1)
        return "/".join(parts[-next(depths, 0) :])

    return dict(zip(map(name, paths), studies, strict=True))


def _link(page: Path, out: Path) -> str:
    """Relative, so that the folders can be moved together. Windows has no such path between two drives."""
    page, out = page.resolve(), out.resolve()
    return quote(Path(os.path.relpath(page, out)).as_posix()) if page.drive == out.drive else page.as_uri()


def _drawings(summary: Summary) -> list[Drawing]:
    from . import overview_figure, summary_figure

    return [overview_figure.drawing(summary), summary_figure.drawing(summary)]


def _tasks(count: int) -> str:
    return f"{count} task{'' if count == 1 else 's'}"


def _title(summary: Summary) -> str:
    return f"Activations over {_tasks(len(summary.sweeps))}"


def _verdict(summary: Summary) -> str:
    if not (tasks := summary.ranked_in(summary.rows[0])):
        return "No task has two rows with a finished run yet."
    rivals = [row for row in summary.rows if summary.ranked_in(row) == tasks]
    if len(rivals) > 1:
        mean = summary.mean_rank(rivals[0])
        leaders = [row for row in rivals if summary.mean_rank(row) == mean]
        found = [
            f"Of the rows ranked in {_tasks(len(tasks))}, the best mean rank is {mean:.2f}, for {listed(leaders)}."
        ]
    else:
        leaders, found = [], [f"No other row is ranked in the same tasks as {rivals[0]}, so mean ranks name no leader."]
    clauses = []
    for row in summary.rows:
        where = {
            word: [task for task, each in summary.outcomes[row].items() if each.standing == word] for word in ARROWS
        }
        if parts := [f"{word} in {listed(tasks)}" for word, tasks in where.items() if tasks]:
            clauses.append(f"{row} is {', but '.join(parts)}")
    if clauses:
        found.append(f"Against the baseline, {'; '.join(clauses)}.")
    else:
        found.append("No row is clearly better or worse than its baseline in any task.")
    if doubted := [row for row in leaders if _marks(summary, row)]:
        found.append(f"See the marks on {listed(doubted)}.")
    return " ".join([*found, "Ranks follow the means and are no test. None of this speaks for other or larger models."])


def _notes(summary: Summary) -> list[str]:
    def remarks(sweep: Sweep) -> Iterable[str]:
        yield from notes(sweep)
        if not sweep.searches:
            yield "The learning rates were not tuned."
        if sum(bool(sweep.scored(row)) for row in sweep.rows) > 1 and not sweep.differences:
            yield "There are too few seeds for an interval, so a gain may be luck."

    return _by_task({task: list(remarks(sweep)) for task, sweep in summary.sweeps.items()})


def _by_task(remarks: dict[str, list[str]]) -> list[str]:
    """Each remark once, after the tasks that it holds for, unless that is all of them."""
    tasks_of = _inverted(remarks)
    return [text if len(tasks) == len(remarks) else f"In {listed(tasks)}: {text}" for text, tasks in tasks_of.items()]


def _inverted(remarks: dict[str, list[str]]) -> dict[str, list[str]]:
    tasks_of: dict[str, list[str]] = {}
    for task, texts in remarks.items():
        for text in filter(None, dict.fromkeys(texts)):
            tasks_of.setdefault(text, []).append(task)
    return tasks_of


def _marks(summary: Summary, row: str) -> list[str]:
    by_task = {task: marks(sweep, row) for task, sweep in summary.sweeps.items() if row in sweep.rows}
    return [f"{mark} ({', '.join(tasks)})" for mark, tasks in _inverted(by_task).items()]


def _tables(summary: Summary) -> list[Table]:
    sweeps, rows = summary.sweeps, summary.rows
    overall = [
        [row, _number(summary.mean_rank(row)), str(len(summary.ranks(row))), _number(summary.time(row))] for row in rows
    ]
    described = [
        [task, each.study.data.name, each.score.label, each.study.baseline, each.best or ""]
        for task, each in sweeps.items()
    ]
    return [
        *_gain_tables(summary),
        Table(
            "Mean rank, and time per epoch as a multiple of the baseline's",
            ["Row", "Mean rank", "Tasks", "Time"],
            overall,
            marks=[_marks(summary, row) for row in rows],
        ),
        Table("The tasks", ["Task", "Data", "Score", "Baseline", "Best on eva"], described, text_columns=5),
    ]


def _gain_tables(summary: Summary) -> Iterable[Table]:
    for start in range(0, len(summary.sweeps), MOST_TASKS):
        tasks = list(summary.sweeps)[start : start + MOST_TASKS]
        lines = [
            [row, *(_gain(summary.sweeps[task], summary.outcomes[row][task]) for task in tasks)] for row in summary.rows
        ]
        key = "mean ± 95% interval over the seeds and the test sample; ↑ is clearly better, and ↓ worse"
        yield Table(f"Gain over the baseline{', continued' if start else f' ({key})'}", ["Row", *tasks], lines)


def _gain(sweep: Sweep, outcome: Outcome) -> str:
    if math.isnan(outcome.gain):
        return outcome.standing or "no baseline"
    against = "" if outcome.against == sweep.study.baseline else f" over {outcome.against}"
    sign = " (unstable)" if outcome.standing == "unstable" else ARROWS.get(outcome.standing, "")
    return spread(sweep.score, outcome.gain, outcome.margin, "+") + against + sign


def _number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.2f}"


def _lines(summary: Summary) -> Iterable[list[Any]]:
    for row in summary.rows:
        for task, each in summary.outcomes[row].items():
            interval = each.gain, each.gain - each.margin, each.gain + each.margin
            metric = summary.sweeps[task].score.name
            line = [row, task, metric, each.against, *interval, each.p, each.standing, each.rank, each.time]
            yield [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in line]
