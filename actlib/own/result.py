"""What `actlib.compare` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import keras

from actlib import internals
from actlib.console import say
from actlib.errors import UserError, unknown
from actlib.report.sweep import Sweep
from actlib.report.verdict import verdict
from actlib.report.writing import as_html, as_text
from actlib.rows import parse_row
from actlib.training.supervised import MODEL, WEIGHTS_ALONE

from .task import OwnTask

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Comparison:
    """Prints as a table, and shows as one in a notebook."""

    sweep: Sweep
    report: Path
    """report.html, in the output folder."""
    task: OwnTask

    @property
    def table(self) -> pd.DataFrame:
        """The columns of table.csv: row, metric, paper, mean, low, high, seeds, diverged."""
        return self.sweep.table

    @property
    def verdict(self) -> str:
        return verdict(self.sweep)

    @property
    def best(self) -> str | None:
        """The row to use, chosen on eva. None if no run has a score."""
        return self.sweep.best

    @property
    def learning_rates(self) -> dict[str, float | None]:
        return self.sweep.learning_rates

    @property
    def classes(self) -> list | None:
        """The labels in the order of the model's units, if they had to be numbered. One unit gives the second's."""
        labels = self.task.decisions.objective.outputs[0].labels
        return None if labels is None else labels.tolist()

    def model(self, row: str | None = None) -> keras.Model:
        """The best run on eva of this row or the best one, in stock layers wherever `to_keras` can make them."""
        from actlib.export import to_keras

        name = self.best if row is None else parse_row(row).name
        if name is not None and name not in self.sweep.study.rows:
            raise unknown("row", name, self.sweep.study.rows)
        if name is None or not self.sweep.scored(name):
            raise UserError(f"No run{f' of {name}' if name else ''} has finished with a score, so there is no model.")
        result, folder = self.sweep.best_run(name)
        # Built anew and not loaded, which works for any layer of the user's.
        with internals.borrowed_session(result.seed):
            keras.config.set_dtype_policy(self.task.policy)
            model, _, _ = self.task.recipe.build(self.sweep.study.rows[name])
        with internals.uncompiled(model):
            model.load_weights(folder / (MODEL if (folder / MODEL).exists() else WEIGHTS_ALONE))
        try:
            return to_keras(model)
        except UserError as error:
            say(f"This model keeps actlib's layers. {error}")
            return model

    def __repr__(self) -> str:
        return f"{as_text(self.sweep)}\nReport: {self.report}"

    def _repr_html_(self) -> str:
        return as_html(self.sweep)
