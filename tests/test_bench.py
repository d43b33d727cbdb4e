import json
import re

import pytest
import tensorflow as tf

from actlib.experiments.bench import profiles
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


def test_a_profile_counts_each_sample_once_and_leaves_out_waiting():
    command, worker = 'process 1:"python -c x = 7\n\nrun(x)"', 'process 2:"python -m actlib.workers.serve"'
    stacks = [
        f"{command};map (actlib/workers/pool.py:1);get (queue.py:1) 900",
        f"{command};write_report (actlib/report/writing.py:1) 30",
        f"{command};{worker};finish (actlib/study/runs.py:1);train (actlib/training/supervised.py:1) 200",
        f"{command};{worker};finish (actlib/study/runs.py:1) 40",
    ]
    assert profiles.phases_in("\n".join(stacks), workers=2) == {
        "the command: the report": 1.5,
        "workers: steps": 5,
        "workers: validating, testing and saving": 1,
    }


@pytest.mark.parametrize("xla", [False, True])
def test_a_profile_of_kernels_finds_the_costly_one(xla):
    x, function = tf.ones([1500, 1500]), tf.function(lambda x: (x @ x)[0] + 1, jit_compile=xla)
    function(x)
    assert re.search("matmul|ynn|dot", next(iter(profiles.operations(lambda: function(x).numpy()))).lower())
