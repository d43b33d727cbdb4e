import dataclasses

import numpy as np
import pytest

from actlib.metrics import LOSSES, SECONDS, Metric, Score
from actlib.report.sweep import Sweep
from actlib.rows import parse_row
from actlib.study.results import Result
from actlib.study.store import Layout, Run, Study
from actlib.tasks.task import Data, Definition


class MadeUp:
    """Writes run folders in which the score is the mean of one number for each test example."""

    hostile = '=<b>&%_$x^{$|*"α字'

    @staticmethod
    def score(examples):
        blocks = np.array_split(np.arange(len(examples)), min(50, len(examples)))
        return Score(float(np.mean(examples)), [float(np.delete(examples, block).mean()) for block in blocks])

    @staticmethod
    def answers(*percents, size=1000):
        """For each seed, 100 or 0 for each example. The easy ones are the same for all, and None is a diverged run."""
        hardness = np.random.default_rng(0).permutation(size)
        return [None if each is None else 100.0 * (hardness < each * size / 100) for each in percents]

    def run(self, study, out, run, examples, **changes):
        score = None if examples is None else self.score(examples)
        eva = score.value if score else 0
        metrics = {"eva_score": eva, "test_score": eva, SECONDS.name: 2.0} if score else {}
        result = Result(
            experiment=study.name, row=run.row, seed=run.seed, learning_rate=run.trial_rate or 0.001, weights=100,
            diverged=not score, epochs=2, best_epoch=1 if score else None, metrics=metrics,
            errors={"test_score": score.error} if score else {},
            jackknife={"test_score": score.jackknife} if score else {}, floors={}, marks=[],
            details={"classes": [self.hostile, "b"], "confusion": [[3, 1], [0, 4]]} if score else {},
            layers={"activation1": {"dead": 0.5, "saturated": 0, "shape": []}}, settings={}, data={},
            versions={"keras": "3"}, hardware={"processor": "CPU", "threads": 1, "gpu": None},
            history=[{"epoch": epoch, "train_loss": 1 / epoch + list(study.rows).index(run.row), "eva_score": eva,
                      "seconds": 1} for epoch in (1, 2)],
        )  # fmt: skip
        changes["metrics"] = result.metrics | changes.get("metrics", {})
        (folder := study.folder(out, run)).mkdir(parents=True, exist_ok=True)
        dataclasses.replace(result, **changes).write(folder)

    def __call__(self, out, runs, changes=lambda row, seed: {}, layout=None, higher_is_better=True, planned=0, **more):
        """`runs` has each row's examples by seed, `changes` gives fields of a Result, and `more` those of the Study."""
        metrics = [*Metric.of_splits("score", higher_is_better, percent=True), *LOSSES, SECONDS]
        study = Study(
            name="made up",
            settings={"epochs": 2, "note": self.hostile},
            data=Data(self.hostile, "0"),
            layout=Layout("Made up", {"Scores": ["test_score"]}, "test_score", next(iter(runs))),
            metrics={metric.name: metric for metric in metrics},
            criterion="eva_score",
            rows={row: parse_row(row, ["bn", "noise"]) for row in runs},
            seeds={row: list(range(planned or len(seeds))) for row, seeds in runs.items()},
            definitions={row: Definition({"the step": row}, 0.001) for row in runs},
            commands=[f"actlib {self.hostile}"],
        )
        study = dataclasses.replace(study, layout=dataclasses.replace(study.layout, **layout or {}), **more)
        out.mkdir(parents=True, exist_ok=True)
        study.write(out / "study.json")
        for row, seeds in runs.items():
            for seed, examples in enumerate(seeds):
                self.run(study, out, Run(row, seed), examples, **changes(row, seed))
        return Sweep.read(out)


@pytest.fixture
def made_up():
    return MadeUp()


@pytest.fixture
def runs(made_up):
    percents = {
        "relu": (90, 90.2, 90.1),
        "up": (96, 96.1, 96.3),
        "down": (80, 80.3, 80.2),
        "same": (90.3, 89.9, 90.2),
        "lost": (None, None, 9),
    }
    return {row: made_up.answers(*values) for row, values in percents.items()}
