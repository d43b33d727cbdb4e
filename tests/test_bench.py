import json

import pytest

from actlib.experiments.bench.race import Line, Timing, agree


def test_a_line_is_judged_by_the_median_of_its_rounds_and_by_memory():
    ours, baseline = Timing("a", "", [1, 2, 10], peak_gib=3), Timing("b", "", [3, 4, 10])
    assert Line("work", ours, baseline, 2).ratios == [3, 2, 1]
    verdicts = [Line("work", ours, baseline, *targets).is_met for targets in [(2, 3), (2.1, 3), (2, 2)]]
    assert verdicts == [True, False, False]


def test_contenders_that_disagree_are_not_timed():
    with pytest.raises(RuntimeError, match="does not compute the same"):
        agree("other", [1.0, 2.0], [1.0, 2.1], 0.01)


def test_a_benchmark_runs_both_sides_and_prints_json(python):
    lines = json.loads(python("-m", "actlib", "bench", "zuco", "--scale", 0.03, "--repeats", 2, "--json").out)["lines"]
    assert [(line["baseline"]["name"], len(line["ratios"])) for line in lines] == [("plain loop", 2)] * 2
