"""What the evidence says, in words."""

import math
from collections.abc import Sequence

from actlib.console import first_few
from actlib.metrics import SECONDS

from .evidence import Coverage, sampling_error
from .marks import marks, unbeaten_floors
from .statistics import LEVEL, Z95
from .sweep import Sweep, direction

FEWEST_BLOCKS = 4
"""With fewer, the interval of a difference always includes 0."""


def title(sweep: Sweep) -> str:
    return f"{sweep.study.layout.title}, on {sweep.study.data.name}"


def verdict(sweep: Sweep) -> str:
    """How each row stands against its baseline, at which learning rates, and which row to use."""
    if sweep.best is None:
        return "Every finished run diverged." if sweep.results else "No run has finished yet."
    if not sweep.differences:
        return " ".join([*_why_no_winner(sweep), _rates(sweep), *_without_skill(sweep)])
    return " ".join([_standings(sweep), _rates(sweep), *_without_skill(sweep), *_recommendation(sweep, sweep.best)])


def standing(sweep: Sweep, row: str) -> str:
    """Against the row's baseline: "better", "worse" or "unclear", or empty where there is no comparison.

    A row that is ahead on the seeds that it survived, and diverged on others, is "unstable".
    """
    if not (difference := sweep.differences.get(row)):
        return ""
    if not difference.is_clear:
        return "unclear"
    if direction(sweep.score) * difference.interval.mean < 0:
        return "worse"
    return "unstable" if sweep.diverged(row) else "better"


def notes(sweep: Sweep) -> list[str]:
    """What must stand beside the numbers wherever they appear."""
    study, control = sweep.study, sweep.study.layout.control
    found = ["Quick check: a shortened run that shows the set-up works, not a replication."] if study.quick else []
    found += [*study.data.notes, *study.layout.departures, *study.layout.notes]
    found += [f"{row} was not run: {reason.rstrip('.')}." for row, reason in study.skipped.items()]
    if missing := [str(run) for run in sweep.missing]:
        found.append(f"Partial: {len(missing)} of {len(study.runs)} runs are missing ({first_few(missing)}).")
    if searching := [row for row, search in sweep.searches.items() if search.waiting]:
        found.append(f"The search for a learning rate is not finished for {first_few(searching)}.")
    if control and not sweep.scored(control):
        found.append(f"The control, {control}, has no score, so no row is checked against it.")
    found += _test_sample_notes(sweep)
    if any(each.is_clear and each.interval.seeds == 2 for each in sweep.differences.values()):
        found.append("Two seeds cannot show whether a row fails to learn now and then. Run more before you rely on it.")
    if len({str(result.hardware) for result in sweep.results.values()}) > 1:
        found.append("The runs had different hardware or thread counts, so their seconds are not comparable.")
    return found


def listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def _clause(rows: Sequence[str], singular: str, plural: str) -> str:
    return f"{listed(rows)} {plural if len(rows) > 1 else singular}"


def _coverages(sweep: Sweep) -> set[Coverage]:
    return {difference.interval.coverage for difference in sweep.differences.values()}


def _why_no_winner(sweep: Sweep) -> list[str]:
    if all(len(sweep.finished(row)) <= 1 for row in sweep.rows):
        found = ["One seed cannot name a winner: run several."]
    elif len(sweep.rows) == 1:
        found = ["There is one row, so nothing is compared."]
    else:
        found = ["No winner is named, since no row shares two scored seeds with its baseline."]
    errors = [sampling_error(list(sweep.measurements(row, sweep.score.name).values())) for row in sweep.rows]
    # A score that is perfect on every example has no spread, which does not make it certain.
    if known := [error for error in errors if math.isfinite(error) and error > 0]:
        margin = sweep.score.text(Z95 * max(known))
        found.append(f"The test set's size alone leaves {sweep.score.phrase} uncertain by ±{margin} (95%).")
    return found


def _standings(sweep: Sweep) -> str:
    predicates = {
        "better": ("is better than", "are better than"),
        "unstable": ("diverged on some seeds, and only on the others is ahead of",
                     "diverged on some seeds, and only on the others are ahead of"),
        "worse": ("is worse than", "are worse than"),
        "unclear": ("cannot be told apart from", "cannot be told apart from"),
        "": ("shares too few scored seeds with", "share too few scored seeds with"),
    }  # fmt: skip
    lost = [row for row in sweep.rows if sweep.diverged(row) and not sweep.scored(row)]
    groups: dict[str, dict[str, list[str]]] = {key: {} for key in predicates}
    for row in sweep.rows:
        if row not in lost and (baseline := sweep.study.baseline_of(row)):
            groups[standing(sweep, row)].setdefault(baseline, []).append(row)
    clauses = [
        f"{_clause(rows, *predicates[key])} {baseline}"
        for key, by_baseline in groups.items()
        for baseline, rows in by_baseline.items()
    ]
    if lost:
        clauses.append(f"{listed(lost)} diverged in every run")
    scope = "on this test set alone" if Coverage.UNKNOWN in _coverages(sweep) else "on this evidence"
    return f"By {sweep.score.phrase}, {scope}, {'; '.join(clauses)}."


def _rates(sweep: Sweep) -> str:
    if sweep.searches:
        given = sweep.study.tune
        among = f" among {listed([f'{rate:g}' for rate in given])}" if isinstance(given, list) else ""
        return f"Each row is judged at its own best learning rate, found on eva{among}."
    rates = {result.learning_rate for result in sweep.results.values()}
    if None in rates:
        return "The learning rate was not tuned, and another may rank the rows differently."
    if len(rates) == 1:
        return f"Every row trained at the learning rate {rates.pop():g}, and another may rank them differently."
    each = [f"{rate:g} for {row}" for row, rate in sweep.learning_rates.items() if rate is not None]
    return f"The learning rates were given, not tuned: {listed(each)}."


def _without_skill(sweep: Sweep) -> list[str]:
    rows_by_floor: dict[str, list[str]] = {}
    for row in sweep.rows:
        for floor in unbeaten_floors(sweep, row):
            rows_by_floor.setdefault(floor, []).append(row)
    clauses = [f"{_clause(rows, 'is', 'are')} no better than {floor}" for floor, rows in rows_by_floor.items()]
    return [f"Beware that {'; '.join(clauses)}."] if clauses else []


def _recommendation(sweep: Sweep, best: str) -> list[str]:
    if best == sweep.study.layout.control:
        return ["No row can be recommended: only the control has a score."]
    if floors := unbeaten_floors(sweep, best):
        return [f"No row can be recommended: the best on eva, {best}, is no better than {listed(floors)}."]
    if sweep.diverged(best):
        return [f"No row can be recommended: even the best on eva, {best}, diverged on some seeds."]
    if len(sweep.scored(best)) < 2:
        return [f"No row is recommended yet: the best on eva, {best}, has only one scored seed."]

    winners = [row for row in sweep.rows if row == best or standing(sweep, row) == "better"]
    doubted = [row for row in winners if marks(sweep, row)]
    found = [f"See the marks on {listed(doubted)}."] if doubted else []
    rate = sweep.learning_rates[best]
    at_rate = f" at the learning rate {rate:g}" if rate and sweep.searches else ""
    among = " of those that never diverged" if any(map(sweep.diverged, sweep.rows)) else ""
    found.append(f"Use {best}{at_rate}: it is the best row on eva{among}.")
    unbeaten, ahead = _rivals(sweep, best)
    if unbeaten:
        found.append(f"On the test set it is not clearly ahead of {listed(unbeaten)}.")
    if ahead:
        found.append(f"On the test set it is behind {listed(ahead)}, so eva may be too small or unlike it.")
    return found + _cost(sweep, best)


def _rivals(sweep: Sweep, best: str) -> tuple[list[str], list[str]]:
    """The rows that may be as good as the best on the test set, and those that are clearly ahead of it."""
    rivals = [row for row in sweep.rows if row not in (best, sweep.study.layout.control) and not sweep.diverged(row)]
    # Any row could have come out best, so a pair that the table does not test is corrected for all pairs.
    pairs = math.comb(len(rivals) + 1, 2)
    tested = {frozenset((row, each.against)): each.p for row, each in sweep.differences.items()}
    unbeaten, ahead = [], []
    for row in rivals:
        if difference := sweep.difference(row, best):
            if tested.get(frozenset((row, best)), difference.p * pairs) >= LEVEL:
                # With many rows that correction leaves nearly all unbeaten, even those just found worse.
                if standing(sweep, row) != "worse":
                    unbeaten.append(row)
            elif direction(sweep.score) * difference.interval.mean > 0:
                ahead.append(row)
    return unbeaten, ahead


def _cost(sweep: Sweep, row: str) -> list[str]:
    baseline, costs = sweep.study.baseline_of(row), []
    if (seconds := sweep.mean(row, SECONDS.name)) > 0:
        times = sweep.time_ratio(row, baseline) if baseline else math.nan
        ratio = f" ({times:.2f} times {baseline}'s)" if times > 0 else ""
        costs.append(f"takes {SECONDS.text(seconds)} s an epoch{ratio}")
    if weights := sweep.weights.get(row):
        extra = weights - sweep.weights.get(baseline or row, weights)
        more = f" ({abs(extra):,} {'more' if extra > 0 else 'fewer'} than {baseline})" if extra else ""
        costs.append(f"has {weights:,} weights{more}")
    return [f"It {listed(costs)}."] if costs else []


def _test_sample_notes(sweep: Sweep) -> list[str]:
    found, coverages = [], _coverages(sweep)
    if Coverage.INDEPENDENT in coverages:
        found.append(
            "Some runs recorded only a standard error, as those of actlib 0.1 did. Their test samples are treated as "
            "independent, which widens the intervals of the differences."
        )
    if Coverage.UNKNOWN in coverages:
        found.append(
            f"How much {sweep.score.phrase} depends on the choice of test examples is not known for some runs, so "
            "their intervals do not cover that, and a winner may not hold on other test data."
        )
    blocks = max((len(run.jackknife.get(sweep.score.name) or []) for run in sweep.results.values()), default=0)
    if Coverage.PAIRED in coverages and blocks < FEWEST_BLOCKS:
        found.append(f"The test set has only {blocks} independent parts, and a winner needs {FEWEST_BLOCKS} or more.")
    return found
