"""The tables that `actlib run` knows by name. A script is imported only when its table is asked for."""

from typing import TYPE_CHECKING

from actlib.errors import unknown

if TYPE_CHECKING:
    from actlib.study.experiment import Experiment

TABLES = ("table1", "table2", "table6", "eeg")


def load_experiment(name: str) -> Experiment:
    match name:
        case "table1":
            from .table1_mlp_widths import EXPERIMENT
        case "table2":
            from .table2_mlp_activations import EXPERIMENT
        case "table6":
            from .table6_cnn_activations import EXPERIMENT
        case "eeg":
            from .eeg_bleu_rouge import EXPERIMENT
        case _:
            raise unknown("table", name, TABLES)
    return EXPERIMENT
