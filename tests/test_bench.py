import json

import pytest

from actlib.experiments.bench.lines import Line, Timing
from actlib.experiments.bench.race import agree, fastest


def test_a_line_is_judged_by_the_median_of_its_rounds_and_by_memory():
    ours, baseline = Timing("a", seconds=[1, 2, 10], gib=[2, 3, 2.5]), Timing("b", seconds=[3, 4, 10])
    assert Line("work", ours, baseline).ratios == [3, 2, 1]
    met = Line("work", ours, baseline, least_ratio=2, most_seconds=2, most_gib=3, most_growth=0.5)
    missed = Line("work", ours, baseline, least_ratio=2.1, most_seconds=1.9, most_gib=2.9, most_growth=0.4)
    assert (list(met.targets.values()), list(missed.targets.values())) == ([True] * 4, [False] * 4)


def test_contenders_that_disagree_are_not_timed():
    with pytest.raises(RuntimeError, match="does not compute the same"):
        agree("other", [1.0, 2.0], [1.0, 2.1], 0.01)


@pytest.mark.parametrize(("calls", "winner"), [(4, "plain"), (6, "compiled")])
def test_compiling_wins_the_trial_only_where_the_run_repays_it(calls, winner):
    spent, plain, compiled = [], iter([3, 3]), iter([11, 1])
    variants = {"plain": lambda: spent.append(next(plain)), "compiled": lambda: spent.append(next(compiled))}
    assert fastest(variants, calls, clock=lambda: sum(spent)) == winner


def test_a_benchmark_runs_both_sides_and_says_what_was_simulated_and_left_out(python):
    options = "--scale", 0.03, "--repeats", 2, "--avx2", "--json"
    found = json.loads(python("-m", "actlib", "bench", "zuco", "demo", *options).out)
    assert [len(line["ratios"]) for line in found["lines"]] == [2, 2]
    assert "without AVX-512" in found["hardware"]
    assert found["left_out"] == ["make demo: left out, since it needs --release."]
