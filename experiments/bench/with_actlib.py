"""A workload as actlib carries it out. As a script, it is a user's whole call of `compare`."""

import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras

import actlib
from actlib.activations import maker
from actlib.data.feeds import Arrays
from actlib.models.mlp import mlp
from actlib.training.precision import POLICIES
from actlib.training.program import Problem
from actlib.training.update import compile_classifier

from .networks import Activation, build, compiled
from .with_keras import use_one_thread as use_one_thread
from .workload import L2, Network, Trainee, Workload, same_weights


def trainee(network: Network, train: Arrays, batch_size: int) -> Trainee:
    def make() -> keras.Model:
        if network.kind == "digits":
            model = compile_classifier(mlp(maker(network.activation), network.widths), 1e-3, L2)
        else:
            model = _users_model(network, maker(network.activation))
        model.set_weights(same_weights([weight.shape for weight in model.weights]))
        return model

    return as_in_a_worker(make, train, batch_size)


def as_in_a_worker(
    make: Callable[[], keras.Model], train: Arrays, batch_size: int, precision: str = "float32"
) -> Trainee:
    no_scoring: Any = None
    problem = Problem(
        splits={"train": train}, epochs=1, batch_size=batch_size, policy=POLICIES[precision], scoring=no_scoring
    )
    program = problem.program("", make, 0)
    return Trainee(lambda: list(program.steps.epoch(train, (0, 0))), program.model)


def compare(workload: Workload, out: Path) -> Any:
    train, eva, test = (split.parts for split in workload.splits())
    return actlib.compare(
        partial(_users_model, workload.networks[0]),
        train,
        validation_data=eva,
        test_data=test,
        activations=[network.activation for network in workload.networks],
        seeds=range(workload.seeds),
        epochs=workload.epochs,
        batch_size=workload.batch_size,
        tune=False,
        out=out,
    )


def _users_model(network: Network, activation: Activation) -> keras.Model:
    return compiled(build(network, activation))


if __name__ == "__main__":
    print(compare(pickle.loads(Path(sys.argv[1]).read_bytes()), Path("runs")))
