import numpy as np
import pytest

from actlib.errors import UserError
from actlib.metrics import Score
from actlib.report.marks import marks
from actlib.report.sweep import Sweep
from actlib.report.verdict import notes, standing, verdict
from actlib.report.writing import as_html, as_text, write_report
from actlib.study.store import Run
from actlib.study.tuning import TRIAL_SEEDS
from actlib.tasks.task import Definition


def test_the_verdict_sorts_the_rows_names_the_rate_and_ends_in_a_recommendation(made_up, runs, tmp_path):
    def changes(row, seed):
        return {"weights": 1300, "metrics": {"seconds_per_epoch": 3}} if row == "up" else {}

    sweep = made_up(tmp_path, runs | {"also": made_up.answers(96.1, 95.9, 96)}, changes)
    assert verdict(sweep) == (
        "By test score, on this evidence, up and also are better than relu; down is worse than relu; "
        "same cannot be told apart from relu; lost shares too few scored seeds with relu. "
        "Every row trained at the learning rate 0.001, and another may rank them differently. "
        "Use up: it is the best row on eva of those that never diverged. "
        "On the test set it is not clearly ahead of also. "
        "It takes 3 s an epoch (1.50 times relu's) and has 1,300 weights (1,200 more than relu)."
    )
    assert "Weights" in as_text(sweep)


def test_a_row_that_is_worse_than_the_baseline_is_not_offered_as_a_rival(made_up, tmp_path):
    runs = {"relu": (90, 90, 90), "noisy": (99, 85, 92), "also": (90.1, 89.9, 90), "poor": (84, 84.1, 83.9)}
    sweep = made_up(tmp_path, {row: made_up.answers(*scores) for row, scores in runs.items()})
    assert not sweep.difference("poor", "noisy").is_clear
    assert "poor is worse than relu" in verdict(sweep)
    advice = "Use noisy: it is the best row on eva. On the test set it is not clearly ahead of relu and also. "
    assert advice in verdict(sweep)


@pytest.mark.parametrize(("moved", "said"), [([2], "(1.50 times relu's) "), ([0, 1, 2], "")])
def test_times_are_compared_on_the_same_hardware_alone(made_up, runs, tmp_path, moved, said):
    def changes(row, seed):
        if row == "up" and seed in moved:
            return {"metrics": {"seconds_per_epoch": 30}, "hardware": {"processor": "slow", "threads": 1, "gpu": None}}
        return {"metrics": {"seconds_per_epoch": 3}} if row == "up" else {}

    assert f"s an epoch {said}and has" in verdict(made_up(tmp_path, runs, changes))


def test_where_lower_is_better_the_verdict_turns_round(made_up, runs, tmp_path):
    sweep = made_up(tmp_path, runs, higher_is_better=False)
    assert (standing(sweep, "down"), standing(sweep, "up"), sweep.best) == ("better", "worse", "down")


def test_one_seed_names_no_winner_and_gives_the_sampling_error(made_up, tmp_path):
    runs = {"relu": made_up.answers(10, size=50), "gelu": made_up.answers(90, size=50)}
    said = verdict(made_up(tmp_path, runs))
    assert "gelu" not in said
    assert f"±{196 * (0.9 * 0.1 / 49) ** 0.5:.2f}" in said


@pytest.mark.parametrize("lacking", [{}, {"jackknife": {}}, {"jackknife": {}, "errors": {}}])
def test_100_against_50_percent_on_five_seeds_is_better(made_up, tmp_path, lacking):
    runs = {"relu": made_up.answers(*[50] * 5, size=50), "gelu": made_up.answers(*[100] * 5, size=50)}
    sweep = made_up(tmp_path, runs, lambda row, seed: lacking)
    assert standing(sweep, "gelu") == "better"
    assert ("treated as independent" in " ".join(notes(sweep))) == (list(lacking) == ["jackknife"])
    assert ("on this test set alone" in verdict(sweep)) == ("errors" in lacking)


def test_a_block_without_which_the_score_is_undefined_limits_the_claim(made_up, runs, tmp_path):
    def changes(row, seed):
        jackknife = made_up.score(runs[row][seed]).jackknife
        return {"jackknife": {"test_score": [None, *jackknife[1:]]}, "errors": {"test_score": None}}

    sweep = made_up(tmp_path, {row: runs[row] for row in ("relu", "up")}, changes)
    assert "on this test set alone, up is better" in verdict(sweep)
    assert "over 3 seeds alone" in as_text(sweep)


def test_more_seeds_do_not_turn_two_lucky_examples_into_a_winner(made_up, tmp_path):
    runs = {"relu": made_up.answers(*[90] * 20, size=50), "gelu": made_up.answers(*[94] * 20, size=50)}
    sweep = made_up(tmp_path, runs)
    assert standing(sweep, "gelu") == "unclear"
    line = sweep.table.query("row == 'relu' and metric == 'test_score'").iloc[0]
    # The binomial variance and that of one more wrong answer, with t's quantile for 49 degrees of freedom.
    assert line.high - line["mean"] == pytest.approx(2.0096 * (90 * 10 / 49 + (90 / 50) ** 2) ** 0.5, rel=1e-4)


def test_luck_that_two_rows_share_cancels(made_up, tmp_path):
    random = np.random.default_rng(0)
    hardness = random.normal(0, 100, 200)
    runs = {row: list(hardness + random.normal(gain, 1, (5, 200))) for row, gain in {"relu": 0, "gelu": 1}.items()}
    assert standing(made_up(tmp_path, runs), "gelu") == "better"


def test_three_groups_name_no_winner_and_the_report_says_why(made_up, tmp_path):
    sweep = made_up(tmp_path, {"relu": [np.array([1, 2, 3])] * 5, "gelu": [np.array([2, 3, 4])] * 5})
    assert standing(sweep, "gelu") == "unclear"
    assert "only 3 independent parts" in notes(sweep)[-1]


def test_each_row_meets_its_own_baseline(made_up, runs, tmp_path):
    sweep = made_up(tmp_path, {"relu": runs["down"], "relu+bn": runs["up"], "gelu+bn": runs["relu"]})
    assert "relu+bn is better than relu; gelu+bn is worse than relu+bn" in verdict(sweep)


def test_a_row_that_diverged_is_no_clean_winner(made_up, tmp_path):
    runs = {"relu": made_up.answers(*[50] * 5), "wild": made_up.answers(99, None, 99, 99, 99), "gone": [None] * 5}
    sweep = made_up(tmp_path, runs)
    assert (standing(sweep, "wild"), marks(sweep, "wild"), sweep.best) == ("unstable", ["1 of 5 diverged"], "relu")
    assert "better" not in verdict(sweep)
    assert "gone diverged in every run" in verdict(sweep)


def test_the_best_row_and_run_are_chosen_on_eva(made_up, runs, tmp_path):
    def changes(row, seed):
        return {"metrics": {"eva_score": 98 + (seed == 1)}} if row == "down" else {}

    sweep = made_up(tmp_path, runs | {"none": [None]}, changes)
    result, folder = sweep.best_run(sweep.best)
    assert (result.row, result.seed, folder) == ("down", 1, tmp_path / "down/seed1")
    assert "On the test set it is behind relu, up and same" in verdict(sweep)
    for row, message in {"none": "no finished run", "upp": "Did you mean 'up'"}.items():
        with pytest.raises(UserError, match=message):
            sweep.best_run(row)


def test_a_model_that_never_predicts_the_rare_class_is_marked_and_not_recommended(made_up, tmp_path):
    floors = {"a constant guess": made_up.score(made_up.answers(97)[0]), "nothing": Score(None)}
    runs = {"relu": made_up.answers(97, 97, 97.1), "gelu": made_up.answers(99.5, 99.9, 98.6)}
    sweep = made_up(tmp_path / "a", runs, lambda row, seed: {"floors": floors})
    assert [marks(sweep, row) for row in runs] == [["no better than a constant guess"], []]
    sweep = made_up(tmp_path / "b", runs | {"gelu": made_up.answers(97, 97, 97)}, lambda row, seed: {"floors": floors})
    assert "No row can be recommended" in verdict(sweep)


def test_any_task_is_compared_with_its_control(made_up, runs, tmp_path):
    runs = {"relu": runs["up"], "weak": runs["same"], "relu+noise": runs["relu"]}

    def changes(row, seed):
        return {"metrics": {"eva_score": 100}} if row == "relu+noise" else {}

    sweep = made_up(tmp_path, runs, changes, layout={"control": "relu+noise"})
    assert [marks(sweep, row) for row in runs] == [[], ["no better than control"], []]
    assert sweep.best == "relu"


def test_rows_are_marked_as_improving_as_twins_and_by_their_task(made_up, runs, tmp_path):
    def changes(row, seed):
        return {
            "late": {"best_epoch": 2} if seed else {},
            "once_late": {} if seed else {"best_epoch": 2, "marks": ["collapsed"]},
            "faster": {"learning_rate": 0.01},
            "a": {"history": [{"epoch": 1, "train_loss": 7, "seconds": 1}]},
            "b": {"history": [{"epoch": 1, "train_loss": 7, "seconds": 2}]},
        }.get(row, {})

    functions = {
        "swish": "s",
        "silu": "s",
        "faster": "s",
        "silu+bn": "s",
        "late": "",
        "once_late": "",
        "a": "",
        "b": "",
    }
    definitions = {row: Definition({}, 0.001, function) for row, function in functions.items()}
    sweep = made_up(tmp_path, dict.fromkeys(functions, runs["relu"]), changes, definitions=definitions)
    assert {row: marks(sweep, row) for row in functions if marks(sweep, row)} == {
        "silu": ["same as swish"],
        "late": ["still improving"],
        "once_late": ["1 of 3 collapsed"],
        "b": ["same as a"],
    }
    assert "0.001 for silu, 0.01 for faster" in verdict(sweep)
    assert "Rate" in as_text(sweep)


def test_an_unknown_rate_and_a_skipped_row_are_said(made_up, runs, tmp_path):
    sweep = made_up(tmp_path, runs, lambda row, seed: {"learning_rate": None}, skipped={"swiglu": "It is <gated>."})
    assert "The learning rate was not tuned" in verdict(sweep)
    assert sweep.learning_rates["relu"] is None
    assert ["swiglu", "not", "run"] in [line.split() for line in as_text(sweep).splitlines()]
    assert "swiglu was not run: It is &lt;gated&gt;." in as_html(sweep)


def test_a_tuned_study_shows_its_rates_and_marks_those_in_doubt(made_up, runs, tmp_path):
    trials = {"relu": [80, 90, None], "up": [80, 90, 95], "same": [70, 90, 80], "late": [70]}
    rates, runs = [0.001, 0.01, 0.1], {row: runs.get(row, []) for row in trials}

    def changes(row, seed):
        return {"learning_rate": 0.1 if row == "up" or (row, seed) == ("same", 0) else 0.01}

    study = made_up(tmp_path, runs, changes, planned=3, tune=rates).study
    for row, percents in trials.items():
        for rate, examples in zip(rates, made_up.answers(*percents), strict=False):
            for seed in TRIAL_SEEDS:
                made_up.run(study, tmp_path, Run(row, seed, rate), examples)
    for history in tmp_path.glob("up/trials/*/history.csv"):  # As in a study that was shared.
        history.unlink()
    sweep = Sweep.read(tmp_path)
    assert sweep.learning_rates == {"relu": 0.01, "up": 0.1, "same": 0.01, "late": None}
    assert [marks(sweep, row) for row in trials] == [
        [], ["best rate is the highest tried"], ["seeds had different rates"], ["missing"]
    ]  # fmt: skip
    assert "Use up at the learning rate 0.1" in verdict(sweep)
    assert "The search for a learning rate is not finished for late." in notes(sweep)
    write_report(tmp_path)
    assert (tmp_path / "figures/learning_rates.pdf").exists()
