"""Every activation with its derivative. The first two are Figure 2 of "An Analysis of State-of-the-art Activation
Functions For Supervised Deep Neural Network".

    python experiments/activation_curves.py

It takes a few seconds. Learnt activations are drawn as they start.
"""

import hashlib
import sys
from itertools import chain, count
from pathlib import Path

import numpy as np

from actlib.report.canvas import COLOURS, canvas, house_style, save
from actlib.storage import read_json, write_json

REACHES = {"chebyshev2": 1.2, "chebyshev3": 1.2, "relu6": 8}  # Where -4 to 4 would hide the shape.
DRAWN = ".drawn.json"  # The digests of the files that we drew in a folder, which alone may be drawn over.


def draw(chosen: list[str], out: Path) -> None:
    import tensorflow as tf

    from actlib import activations

    chosen = chosen or list(dict.fromkeys(["tanh", "sigmoid", *activations.names()]))
    columns = min(6, len(chosen))
    lines = -(-len(chosen) // columns)
    with house_style():
        figure = canvas(max(2 * columns, 4), 0.7 + 1.8 * lines)
        for place, name in enumerate(chosen, 1):
            reach = REACHES.get(name, 4)
            activation = activations.maker(name)
            layer = activation.function()
            x = tf.constant(np.linspace(-reach, reach, 400, dtype="float32").reshape(-1, 1))
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = layer(x)
            axes = figure.add_subplot(lines, columns, place, title=f"{name}'s gate" if activation.gated else name)
            axes.plot(x, y, color=COLOURS[0], label="f(x)")
            axes.plot(x, tape.gradient(y, x), color=COLOURS[1], linestyle="--", label="f′(x)")
            axes.grid()
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        drawn = read_json(out / DRAWN) if (out / DRAWN).exists() else {}
        stem = _free_stem(out, drawn)
        print(save(figure, out, stem, "Activations and their derivatives"))
    write_json(out / DRAWN, drawn | {file.name: _digest(file) for file in _files(out, stem)})


def _free_stem(out: Path, drawn: dict[str, str]) -> str:
    """The first of activations, activations-2 and so on under which no file of the user's would be overwritten."""

    def is_free(stem: str) -> bool:
        return all(not file.exists() or drawn.get(file.name) == _digest(file) for file in _files(out, stem))

    return next(filter(is_free, chain(["activations"], (f"activations-{number}" for number in count(2)))))


def _files(out: Path, stem: str) -> list[Path]:
    return [out / f"{stem}.png", out / f"{stem}.pdf"]


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


if __name__ == "__main__":
    from actlib.cli import main

    main(["curves", *sys.argv[1:]])
