import pytest
from rich.progress import Progress

from actlib.study.progress import StudyProgress
from actlib.study.store import Run


def test_the_time_left_keeps_its_pace_when_a_resumed_run_joins():
    now, first, second = [0.0], Run("relu", 0), Run("elu", 0)
    bars = Progress(get_time=lambda: now[0], disable=True, speed_estimate_period=3600)
    progress = StudyProgress(bars, {first: 1, second: 1}, "eva_loss")
    for now[0] in range(51):
        progress.update(first, now[0] / 100, None)
    progress.update(second, 0.75, None)
    # Half of one run and a quarter of the other are left, at 100 s a run.
    assert bars.tasks[0].time_remaining == pytest.approx(75, abs=1)
