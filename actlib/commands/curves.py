"""`actlib curves`."""

from argparse import Namespace

from actlib.console import load_tensorflow_quietly
from actlib.experiments.activation_curves import draw

from . import names


def main(options: Namespace) -> None:
    chosen, registrations = names.activations(options.activations)
    load_tensorflow_quietly()
    for register in registrations:
        register()
    draw(chosen, options.out)
