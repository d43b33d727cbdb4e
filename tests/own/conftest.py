from dataclasses import dataclass

import keras
import pytest

from actlib.own.data import OwnData
from actlib.own.preparing import own_task
from actlib.rows import parse_row
from actlib.settings import Training
from actlib.training.checkpoint import Checkpoint
from actlib.training.loop import train


def make_task(build, data, row="tanh", epochs=2, batch_size=16, validation_data=None, test_data=None, **options):
    """What `compare` sends to its workers."""
    splitting = options.pop("groups", None), options.pop("ordered", False)
    examples = OwnData.read(data, validation_data, test_data, batch_size, *splitting)
    given = {key: options.pop(key, None) for key in ("loss", "metric", "optimizer")}
    return own_task(build, examples, parse_row(row), Training(epochs=epochs, batch_size=batch_size), given, **options)


@dataclass
class Finished:
    task: object
    model: keras.Model
    history: list
    best_epoch: int
    scores: object

    def __getitem__(self, name):
        return self.scores.metrics[f"test_{name}"].value


@pytest.fixture
def task():
    yield make_task
    keras.config.set_dtype_policy("float32")


@pytest.fixture
def run(task, tmp_path_factory):
    """One run of a comparison, in this process."""

    def finished(build, data=None, row="tanh", seed=0, rate=None, **options):
        made = task(build, data, row, **options) if data is not None else build
        folder, learner = tmp_path_factory.mktemp("run"), made.learner(parse_row(row), seed, rate)
        trained = train(learner, Checkpoint(folder / "checkpoint"), lambda *_: None)
        return Finished(made, learner.model, trained.history, trained.best_epoch, learner.finish(folder))

    return finished
