"""Tables 1 and 2 and Figures 1 and 2 of "On the Role of Activation Functions in EEG-To-Text Decoder".

Activations in the Transformer encoder between ZuCo's EEG and BART, with a noise control.

    actlib prep zuco ZUCO_DIR words
    python experiments/eeg_bleu_rouge.py --data words

The full job needs a GPU: see docs/eeg.md, or add --dry-run. The paper's BLEU-1 is at most 0.098, and a published
decoder of this kind scores 0.092 on pure noise, so read the marks before the ranking.
"""

from pathlib import Path

from actlib.models.bart_files import require_extra
from actlib.study.experiment import Experiment, prepared
from actlib.study.store import Layout
from actlib.tasks.eeg import TINY, EegSettings, EegTask

ROUGE = {kind: [f"rouge{kind}_{part}" for part in "prf"] for kind in "12L"}
METRICS = ["bleu1", "bleu2", *ROUGE["1"], *ROUGE["2"], *ROUGE["L"]]
# fmt: off
PAPER = {
    #                           BLEU-1 BLEU-2  ROUGE-1 P, R, F      ROUGE-2 P, R, F         ROUGE-L P, R, F
    "relu":                    (0.074, 0.0096, 0.040, 0.009, 0.001, 0.0000, 0.0000, 0.0000, 0.041, 0.009, 0.015),
    "swish":                   (0.070, 0.0057, 0.051, 0.013, 0.021, 0.0000, 0.0000, 0.0000, 0.050, 0.013, 0.020),
    "gelu":                    (0.040, 0.0080, 0.087, 0.060, 0.067, 0.0026, 0.0023, 0.0022, 0.079, 0.055, 0.061),
    "elu":                     (0.083, 0.0170, 0.156, 0.046, 0.069, 0.0037, 0.0016, 0.0021, 0.150, 0.044, 0.066),
    "leaky_relu":              (0.091, 0.0280, 0.155, 0.115, 0.126, 0.0142, 0.0124, 0.0122, 0.130, 0.098, 0.106),
    "swish+norm_first":        (0.080, 0.0010, 0.018, 0.013, 0.015, 0.0002, 0.0001, 0.0002, 0.018, 0.013, 0.014),
    "prelu":                   (0.075, 0.0210, 0.158, 0.114, 0.114, 0.0102, 0.0065, 0.0074, 0.131, 0.083, 0.095),
    "sine":                    (0.004, 0.0010, 0.009, 0.008, 0.008, 0.0002, 0.0001, 0.0001, 0.009, 0.008, 0.008),
    "chebyshev3":              (0.087, 0.0200, 0.170, 0.053, 0.078, 0.0070, 0.0028, 0.0037, 0.161, 0.050, 0.074),
    "chebyshev3+norm_first":   (0.008, 0.0010, 0.018, 0.013, 0.015, 0.0002, 0.0001, 0.0001, 0.018, 0.013, 0.014),
    "chebyshev2":              (0.095, 0.0160, 0.136, 0.048, 0.069, 0.0007, 0.0002, 0.0003, 0.126, 0.045, 0.063),
    "poly2":                   (0.083, 0.0170, 0.106, 0.041, 0.057, 0.0005, 0.0002, 0.0003, 0.097, 0.037, 0.052),
    "poly3":                   (0.098, 0.0230, 0.173, 0.610, 0.087, 0.0055, 0.0024, 0.0031, 0.159, 0.056, 0.079),
    "neg_pos_poly":            (0.070, 0.0150, 0.142, 0.044, 0.065, 0.0027, 0.0010, 0.0014, 0.140, 0.043, 0.063),
    "neg_pos_poly+norm_first": (0.008, 0.0010, 0.018, 0.013, 0.015, 0.0002, 0.0001, 0.0002, 0.018, 0.013, 0.014),
}
# fmt: on
CONTROL = "relu+noise"


def load(settings: EegSettings, data: Path | None, quick: bool, scratch: Path) -> EegTask:
    def make_up() -> Path:
        from actlib.data_prep.zuco import prepare_made_up

        return prepare_made_up(scratch)

    require_extra()
    return EegTask(settings, prepared("zuco", data, quick, make_up))


EXPERIMENT = Experiment(
    name="eeg",
    rows=[*PAPER, "poly3+heads6", CONTROL],
    quick_rows=["relu", "poly3", "swish+norm_first", CONTROL],
    patterns=["{}", CONTROL],
    settings=EegSettings(),
    quick_settings=EegSettings(
        bart=TINY,
        epochs=3,
        frozen_stage=False,
        optimizer="adam",
        learning_rate=0.001,
        layers=2,
        width=96,
        feed_forward=192,
        dropout=0.0,
        positions=True,
    ),
    load=load,
    layout=Layout(
        title="EEG to text: activations in a Transformer encoder",
        tables={
            "Table 1: BLEU": ["bleu1", "bleu2", "bleu3", "bleu4", "shuffled_bleu1", "distinct"],
            **{f"Table 2: ROUGE-{kind}": metrics for kind, metrics in ROUGE.items()},
        },
        score="bleu1",
        plotted=["bleu1", "bleu2"],
        baseline="relu",
        control=CONTROL,
        paper={row: dict(zip(METRICS, values, strict=True)) for row, values in PAPER.items()},
        misprints={"relu": ["rouge1_f"], "poly3": ["rouge1_r"]},
        notes=[
            "A value with * is as the paper prints it, but cannot be right: it does not fit the P, R and F beside it."
        ],
    ),
)

if __name__ == "__main__":
    from actlib.cli import main

    main(experiment=EXPERIMENT)
