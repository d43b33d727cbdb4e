import numpy as np
import pytest
from scipy import stats

from actlib.experiments import verdict_simulation as simulation
from actlib.report.statistics import Estimate, Luck, holm


def test_over_seeds_alone_the_interval_and_p_are_students():
    assert Estimate.of_scores(np.array([1, 2, 3, 4, 5])).margin() == pytest.approx(1.963243)
    assert np.isnan(Estimate.of_scores(np.array([1])).margin())
    gaps = np.array([0.9, 1, 1.2])
    assert pytest.approx(stats.ttest_1samp(gaps, 0).pvalue, rel=1e-4) == Estimate.of_differences(gaps).p


def test_each_variance_has_its_own_quantile():
    # From a table of t: 12.706 for one degree of freedom and 2.262 for nine.
    assert Estimate(0, [Luck(4, 1), Luck(9, 9)]).margin() == pytest.approx(np.hypot(2 * 12.706, 3 * 2.262), rel=1e-4)


def test_the_test_samples_variance_is_that_of_a_mean_with_its_most_unusual_example_once_more():
    examples = np.random.default_rng(0).normal(size=30)
    jackknife = (examples.sum() - examples) / 29
    expected = stats.sem(examples) ** 2 + (np.abs(examples - examples.mean()).max() / 30) ** 2
    assert Luck.of_blocks(jackknife) == pytest.approx((expected, 29))


def test_p_is_below_5_percent_just_when_the_interval_leaves_out_0():
    random = np.random.default_rng(0)
    estimate = Estimate.of_differences(random.normal(2, size=(500, 3)), random.normal(0, 0.05, (500, 20)))
    is_clear = estimate.p < 0.05
    assert 50 < is_clear.sum() < 450
    assert (is_clear == (np.abs(estimate.mean) > estimate.margin())).all()


def test_holm_matches_the_textbook():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize("metric", [simulation.accuracy, simulation.loss])
@pytest.mark.parametrize("kind", simulation.KINDS)
def test_equal_rows_get_a_false_winner_at_most_5_percent_of_the_time(metric, kind):
    cases = [(2, 50), (2, 10_000), (10, 200)]
    assert max(simulation.winners(metric, simulation.KINDS[kind], *case, studies=1500) for case in cases) <= 0.05


def test_the_simulation_would_catch_an_interval_over_the_seeds_alone():
    scores, _ = simulation.draw(simulation.accuracy, simulation.Models(), 20, 200, 500)
    assert (stats.ttest_rel(scores[:, 0], scores[:, 1], axis=1).pvalue < 0.05).mean() > 0.3


def test_a_real_gain_is_found():
    assert simulation.winners(simulation.accuracy, simulation.Models(), 5, 10_000, studies=300, gap=0.02) > 0.9


@pytest.mark.parametrize("has_jackknife", [True, False])
def test_the_simulation_judges_as_a_report_does(made_up, tmp_path, has_jackknife):
    scores, jackknife = simulation.draw(simulation.accuracy, simulation.Models(rows=3), 3, 200, 1, gap=0.1)

    def changes(row, seed):
        left_out = jackknife[0, "abc".index(row), seed]
        return {
            "metrics": {"test_score": scores[0, "abc".index(row), seed]},
            "jackknife": {"test_score": left_out.tolist()} if has_jackknife else {},
            "errors": {"test_score": 7 * left_out.std()},
        }

    sweep = made_up(tmp_path, dict.fromkeys("abc", made_up.answers(1, 1, 1)), changes)
    expected = simulation.p_values(scores, jackknife, has_jackknife)[0]
    assert [each.p for each in sweep.differences.values()] == pytest.approx(expected, rel=1e-4)
