"""Table II of "An Analysis of State-of-the-art Activation Functions For Supervised Deep Neural Network".

Five activations in the 784-2048-2048-512-10 MLP on MNIST.

    python experiments/table2_mlp_activations.py --data MNIST_DIR

About an hour on two cores; add --dry-run for your machine. Expect a little over 98% on test, where the paper has
96.4 to 97.0: see docs/replication.md.
"""

from actlib.study.experiment import Experiment
from actlib.study.store import Layout
from actlib.tasks.digits import DigitsTask, MlpSettings

METRICS = ["eva_accuracy", "test_accuracy", "seconds_per_epoch"]
PAPER = {
    "relu": (97.5, 96.4, 11.86),
    "elu": (97.3, 96.5, 12.14),
    "selu": (99.0, 97.0, 12.79),
    "gelu": (97.1, 96.6, 82.37),
    "isrlu": (97.9, 96.8, 23.98),
}

EXPERIMENT = Experiment(
    name="table2",
    rows=list(PAPER),
    settings=MlpSettings(),
    quick_settings=MlpSettings(epochs=4),
    load=DigitsTask.load,
    layout=Layout(
        title="Table II: activations in an MLP",
        tables={"Accuracy at the best epoch, and training time": METRICS},
        score="test_accuracy",
        baseline="relu",
        paper={row: dict(zip(METRICS, values, strict=True)) for row, values in PAPER.items()},
        notes=["The paper's seconds are from other hardware: compare their ratios only."],
    ),
)

if __name__ == "__main__":
    from actlib.cli import main

    main(experiment=EXPERIMENT)
