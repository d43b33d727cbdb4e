import numpy as np
import pytest
from scipy import stats

from actlib.report.statistics import Interval, differences, holm


def test_the_interval_is_students():
    interval = Interval.of([1, 2, 3, 4, 5])
    assert (interval.low, interval.high) == pytest.approx((1.036757, 4.963243))
    assert np.isnan(Interval.of([1]).low)


def test_holm_matches_the_textbook():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_differences_are_paired_by_seed():
    found = differences(
        {"base": {0: 1, 1: 5, 2: 9, 3: 0}, "other": {2: 10.2, 1: 6, 0: 1.9, 7: 50}, "lone": {0: 3}}, "base"
    )
    assert list(found) == ["other"]
    assert found["other"].p == pytest.approx(stats.ttest_rel([1.9, 6, 10.2], [1, 5, 9]).pvalue)


def winners(seeds, step, gain, trials):
    random = np.random.default_rng(0)
    scores = random.normal(size=(trials, 5, seeds)) + random.normal(size=(trials, 1, seeds))
    scores[:, 1] += gain
    tables = (
        {row: dict(enumerate(values)) for row, values in enumerate(trial)} for trial in np.round(scores / step) * step
    )
    return np.mean([any(each.is_clear for each in differences(table, 0).values()) for table in tables])


@pytest.mark.parametrize(("seeds", "step"), [(5, 1e-9), (2, 1.0)], ids=["continuous", "coarse accuracy"])
def test_equal_rows_get_a_false_winner_at_most_5_percent_of_the_time(seeds, step):
    assert winners(seeds, step, gain=0, trials=4000) <= 0.05


def test_a_real_gain_is_found():
    assert winners(8, 1e-9, gain=3, trials=100) > 0.9
