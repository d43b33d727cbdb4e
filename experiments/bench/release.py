"""A newcomer's first two commands, against the same commands in an earlier release."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial

from .lines import Finding, Line
from .race import Contender, Options, Ready, race, run_python

# The manual's first example. Release 0.1.0 tuned no learning rate, and its own activation learnt nothing.
DIABETES = """
import actlib, keras, tensorflow as tf
from sklearn.datasets import load_diabetes

actlib.register("own", {formula})

def build(activation):
    hidden = [keras.layers.Dense(64, activation=activation()) for _ in range(2)]
    return keras.Sequential([*hidden, keras.layers.Dense(1), keras.layers.Rescaling(100)])

print(actlib.compare(build, load_diabetes(return_X_y=True), activations=["relu", "gelu", "own"],
                     seeds=range(5), epochs={epochs}))
"""
FORMULAS = 'lambda x, a: x + a * tf.sin(x), parameters={"a": 0.5}', "tf.atan, derivative=lambda x: 1 / (1 + x * x)"


def diabetes(options: Options) -> Iterator[Finding]:
    epochs = options.scaled(30)
    ours, theirs = (["-c", DIABETES.format(formula=formula, epochs=epochs)] for formula in FORMULAS)
    yield _against_release(f"The manual's diabetes example, {epochs} epochs", ours, theirs, 1, options)


def demo(options: Options) -> Iterator[Finding]:
    arguments = ["-m", "actlib", "run", "table2", "--quick"]
    yield _against_release("make demo", arguments, arguments, 2, options)


def _against_release(work: str, ours: Sequence[str], theirs: Sequence[str], least: float, options: Options) -> Finding:
    if not options.release:
        return f"{work}: left out, since it needs --release."
    sides = [
        Contender("actlib", partial(_set_up, sys.executable, ours), {}),
        Contender("the release", partial(_set_up, options.release, theirs), options.plain_environment),
    ]
    new, old = race(sides, options)
    return Line(work, new["whole"], old["whole"], least)


def _set_up(python: object, arguments: Sequence[object]) -> Ready:
    return Ready({"whole": partial(run_python, *arguments, python=python)}, command="whole")
