"""Every activation with its derivative. The first two are Figure 2 of "An Analysis of State-of-the-art Activation
Functions For Supervised Deep Neural Network".

    python experiments/activation_curves.py

It takes a few seconds. Learnt activations are drawn as they start.
"""

import sys
from pathlib import Path

import numpy as np

from actlib.report.canvas import COLOURS, canvas, house_style, save


def draw(chosen: list[str], out: Path) -> None:
    import tensorflow as tf

    from actlib import activations

    chosen = chosen or list(dict.fromkeys(["tanh", "sigmoid", *activations.names()]))
    columns = min(5, len(chosen))
    lines = -(-len(chosen) // columns)
    with house_style():
        figure = canvas(max(2.3 * columns, 4), 0.7 + 2 * lines)
        for place, name in enumerate(chosen, 1):
            reach = 1.2 if name.startswith("chebyshev") else 4
            x, layer = tf.constant(np.linspace(-reach, reach, 400, dtype="float32")), activations.get(name)
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = layer(x)
            axes = figure.add_subplot(lines, columns, place, title=name)
            axes.plot(x, y, color=COLOURS[0], label="f(x)")
            axes.plot(x, tape.gradient(y, x), color=COLOURS[1], linestyle="--", label="f′(x)")
            axes.grid()
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        print(save(figure, out, "activations", "Activations and their derivatives"))


if __name__ == "__main__":
    from actlib.cli import main

    main(["curves", *sys.argv[1:]])
