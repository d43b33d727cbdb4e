"""A newcomer's first two commands, against the same commands in an earlier release."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial

from .lines import Finding, Line
from .race import Contender, Options, Ready, race, run_python

# The manual's first example. It tunes each row's learning rate, which release 0.1.0 did not.
DIABETES = """
import actlib, keras, tensorflow as tf
from sklearn.datasets import load_diabetes

actlib.register("arctan", tf.atan, derivative=lambda x: 1 / (1 + x * x))

def build(activation):
    hidden = [keras.layers.Dense(64, activation=activation()) for _ in range(2)]
    return keras.Sequential([*hidden, keras.layers.Dense(1), keras.layers.Rescaling(100)])

print(actlib.compare(build, load_diabetes(return_X_y=True), activations=["relu", "gelu", "arctan"],
                     seeds=range(5), epochs={epochs}))
"""


def diabetes(options: Options) -> Iterator[Finding]:
    epochs = options.scaled(30)
    (script := options.scratch / "diabetes.py").write_text(DIABETES.format(epochs=epochs))
    yield _against_release(f"The manual's diabetes example, {epochs} epochs", [script], 1, options)


def demo(options: Options) -> Iterator[Finding]:
    yield _against_release("make demo", ["-m", "actlib", "run", "table2", "--quick"], 2, options)


def _against_release(work: str, arguments: Sequence[object], least: float, options: Options) -> Finding:
    if not options.release:
        return f"{work}: left out, since it needs --release."
    pythons = {"actlib": sys.executable, "the release": options.release}
    sides = [Contender(name, partial(_set_up, python, arguments), {}) for name, python in pythons.items()]
    ours, release = race(sides, options.repeats)
    return Line(work, ours["whole"], release["whole"], least)


def _set_up(python: object, arguments: Sequence[object]) -> Ready:
    return Ready({"whole": partial(run_python, *arguments, python=python)})
