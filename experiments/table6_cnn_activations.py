"""Table VI of "An Analysis of State-of-the-art Activation Functions For Supervised Deep Neural Network".

Five activations in the CNN of Table V, with and without batch norm and dropout, on DCASE 2018 Task 1A.

    actlib prep audio DCASE_DIR patches
    python experiments/table6_cnn_activations.py --data patches

The full job needs a GPU: see docs/audio.md, or add --dry-run. The paper reports 53 to 64%.
"""

from pathlib import Path

from actlib.study.experiment import Experiment, prepared
from actlib.study.store import Layout
from actlib.tasks.scenes import CnnSettings, ScenesTask

PAPER = {
    "relu": 53.2,
    "elu": 54.7,
    "selu": 57.1,
    "gelu": 58.5,
    "isrlu": 57.3,
    "relu+bn+dr": 63.9,
    "elu+bn+dr": 61.7,
    "selu+bn+dr": 61.4,
    "gelu+bn+dr": 63.1,
    "isrlu+bn+dr": 60.1,
    "selu+dr": 59.1,
    "gelu+bn": 60.0,
}


def load(settings: CnnSettings, data: Path | None, quick: bool, scratch: Path) -> ScenesTask:
    def make_up() -> Path:
        from actlib.data_prep.audio.synthetic import prepare_synthetic

        return prepare_synthetic(scratch)

    return ScenesTask(settings, prepared("audio", data, quick, make_up))


EXPERIMENT = Experiment(
    name="table6",
    rows=list(PAPER),
    quick_rows=["relu", "gelu", "relu+bn+dr", "gelu+bn+dr"],
    patterns=["{}", "{}+bn+dr"],
    settings=CnnSettings(),
    quick_settings=CnnSettings(epochs=4, batch_size=8, learning_rate=0.0003, momentum=0.7),
    load=load,
    layout=Layout(
        title="Table VI: activations in a CNN",
        tables={"Accuracy by clip at the best epoch": ["eva_accuracy", "test_accuracy", "class_accuracy"]},
        score="test_accuracy",
        baseline="relu",
        paper={row: {"test_accuracy": accuracy} for row, accuracy in PAPER.items()},
        notes=["The DCASE 2018 challenge's baseline system scores 59.7%."],
    ),
)

if __name__ == "__main__":
    from actlib.cli import main

    main(experiment=EXPERIMENT)
