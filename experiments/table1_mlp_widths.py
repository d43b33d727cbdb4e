"""Table I of "An Analysis of State-of-the-art Activation Functions For Supervised Deep Neural Network".

Nine ReLU MLPs of different widths on MNIST.

    python experiments/table1_mlp_widths.py --data MNIST_DIR

Under an hour on two cores; add --dry-run for your machine. Expect a little over 98% on test in every row, where the
paper has 90.4 to 96.4: see docs/replication.md.
"""

from actlib.study.experiment import Experiment
from actlib.study.store import Layout
from actlib.tasks.digits import DigitsTask, MlpSettings

METRICS = ["eva_accuracy", "test_accuracy"]
PAPER = {
    "2048-1024-512": (96.6, 96.0),
    "1024-512-256": (94.4, 94.4),
    "512-256-128": (92.4, 92.6),
    "256-128-60": (89.9, 90.4),
    "512-512-512": (94.2, 94.5),
    "1024-1024-256": (95.2, 95.3),
    "1024-1024-512": (95.6, 95.7),
    "1024-1024-1024": (96.5, 96.1),
    "2048-2048-512": (97.5, 96.4),
}

EXPERIMENT = Experiment(
    name="table1",
    rows=list(PAPER),
    patterns=[f"{widths}+{{}}" for widths in PAPER],
    settings=MlpSettings(),
    quick_settings=MlpSettings(epochs=3),
    load=DigitsTask.load,
    layout=Layout(
        title="Table I: hidden widths of an MLP",
        tables={"Accuracy at the best epoch": METRICS},
        score="test_accuracy",
        baseline="2048-2048-512",
        paper={row: dict(zip(METRICS, values, strict=True)) for row, values in PAPER.items()},
        notes=["The paper prints 9.65/9.61 for 1024-1024-1024, read here as 96.5/96.1."],
    ),
)

if __name__ == "__main__":
    from actlib.cli import main

    main(experiment=EXPERIMENT)
