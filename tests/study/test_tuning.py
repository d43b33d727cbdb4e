import math
from types import SimpleNamespace

import pytest

from actlib.metrics import EVA_LOSS
from actlib.study.tuning import search
from actlib.tasks.task import Definition


def searched(loss, tune=True):
    """The finished search of a row that was given 0.001, where a trial's loss is `loss(rate, seed)`."""
    definitions, metrics = {"row": Definition({}, 0.001)}, {"eva_loss": EVA_LOSS}
    study, results = SimpleNamespace(tune=tune, definitions=definitions, metrics=metrics, criterion="eva_loss"), {}
    while (found := search(study, "row", results.get)).waiting:
        for trial in found.waiting:
            value = loss(trial.trial_rate, trial.seed)
            results[trial] = SimpleNamespace(metrics={} if value is None else {"eva_loss": value})
    return found


@pytest.mark.parametrize(
    ("ideal", "chosen", "tried", "is_at_an_end"),
    [
        (0.002, 0.003, 5, False),
        (0.01, 0.01, 6, False),
        (0.09, 0.1, 8, False),
        (9, 0.3, 8, True),
        (1e-9, 3.33e-6, 8, True),
    ],
)
def test_the_search_goes_further_while_the_best_rate_is_at_an_end(ideal, chosen, tried, is_at_an_end):
    found = searched(lambda rate, seed: abs(math.log(rate / ideal)))
    assert (found.rate, len(found.scores), found.is_at_an_end) == (chosen, tried, is_at_an_end)


def test_a_rate_that_diverges_on_one_seed_is_not_chosen():
    assert searched(lambda rate, seed: None if rate > 0.002 and seed % 2 else -rate).rate == 0.001
    assert searched(lambda rate, seed: None if rate > 2e-5 else -rate).rate == 1e-5


def test_a_tie_goes_to_the_given_rate_and_a_list_is_not_left():
    assert searched(lambda rate, seed: 1).rate == 0.001
    assert list(searched(lambda rate, seed: -rate, [0.1, 0.2]).scores) == [0.1, 0.2]
