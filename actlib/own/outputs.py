"""What each of a model's outputs means. It is decided once for a study, from how the model and its loss behave."""

from dataclasses import dataclass
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf
from keras import losses

from actlib.console import first_few
from actlib.errors import UserError

from .arrays import is_text
from .ranges import Range

type Kind = Literal["classes", "one-hot", "binary", "values"]

KINDS_OF_LOSSES: dict[Any, Kind] = {
    losses.sparse_categorical_crossentropy: "classes",
    losses.categorical_crossentropy: "one-hot",
    losses.categorical_focal_crossentropy: "one-hot",
    losses.categorical_hinge: "one-hot",
    losses.binary_crossentropy: "binary",
    losses.binary_focal_crossentropy: "binary",
    losses.hinge: "binary",
    losses.squared_hinge: "binary",
}
HINGES = (losses.hinge, losses.squared_hinge, losses.categorical_hinge)


@dataclass(frozen=True)
class Output:
    kind: Kind
    """How y is to be read: as each example's class, as a column for each class, as 0 or 1, or as values to predict."""
    range: Range
    are_logits: bool = False
    labels: np.ndarray | None = None
    """The classes as the user has them, where they have to be numbered."""
    ignored: int | None = None
    """A class that the loss passes over."""
    is_regression: bool = False
    """Whether it is scored by its error, unless the user names a metric."""
    centre: np.ndarray | float = 0.0
    """The mean of values to predict."""
    is_matched: bool = True
    """Off where only the user's own loss knows how y belongs to the output. Then there is no usual metric or guess."""

    @property
    def default_loss(self) -> keras.Loss:
        kinds = {
            "classes": losses.SparseCategoricalCrossentropy,
            "one-hot": losses.CategoricalCrossentropy,
            "binary": losses.BinaryCrossentropy,
        }
        return kinds[self.kind](from_logits=self.are_logits) if self.kind in kinds else losses.MeanSquaredError()

    @property
    def default_metric(self) -> str:
        return "rmse" if self.is_regression else "accuracy"

    def __str__(self) -> str:
        if self.kind == "values":
            return "values to predict" if self.is_matched else "whatever the loss takes"
        scale = "logits" if self.are_logits else "probabilities" if self.range.is_probability else "scores"
        if self.labels is None:
            return f"{scale} of {'y = 1' if self.kind == 'binary' else f'{self.range.width} classes'}"
        labels = list(map(repr, self.labels.tolist()))
        return f"{scale} of {f'{labels[1]} against {labels[0]}' if self.kind == 'binary' else first_few(labels)}"

    def encoded(self, y: Any) -> Any:
        """`y` is an array, or a tensor inside a pipeline."""
        if self.labels is None:
            return y
        if isinstance(y, np.ndarray):
            return np.searchsorted(self.labels, y).astype(np.int32)
        return tf.argmax(tf.equal(y[..., None], tf.constant(self.labels.tolist(), y.dtype)), -1, tf.int32)

    def ideal(self, y: np.ndarray, doubt: float = 0.02) -> np.ndarray:
        """What a model would give that knew the encoded `y`."""
        shares = self._shares(y)
        if self.kind == "values":
            return shares
        return self._on_own_scale(shares * (1 - doubt) + doubt / (2 if self.kind == "binary" else self.range.width))

    def guess(self, y: np.ndarray) -> np.ndarray:
        """The constant that a model gives which knows the encoded `y`, and nothing of x."""
        if self.kind == "classes":
            counts = np.bincount(y[y != self.ignored].astype(int), minlength=self.range.width) + 1
            return self._on_own_scale(counts / counts.sum())
        return self._on_own_scale(self._shares(y).reshape(-1, self.range.width).mean(0, np.float64))

    def _shares(self, y: np.ndarray) -> np.ndarray:
        if self.kind == "classes":
            return y.reshape(len(y), *y.shape[1 : len(self.range.shape)], 1) == np.arange(self.range.width)
        return y.reshape(len(y), *self.range.shape) if y[0].size == np.prod(self.range.shape) else y

    def _on_own_scale(self, shares: np.ndarray) -> np.ndarray:
        if not self.are_logits:
            return shares
        shares = np.clip(shares, 1e-6, 1 - 1e-6)
        return np.log(shares) - (np.log1p(-shares) if self.kind == "binary" else 0)


def decide(span: Range, y: np.ndarray, loss: Any, what: str) -> Output:
    """`y` has this output's targets in all splits, and `loss` is the user's for it, if any. `what` names it."""
    function = getattr(loss, "fn", loss)
    asked = KINDS_OF_LOSSES.get(function) if function is not None and function.__hash__ else None
    is_own = loss is not None and not getattr(function, "__module__", "").startswith("keras.")
    inner = span.shape[:-1]
    is_sparse = span.width > 1 and y.shape[1:] in (inner, (*inner, 1))
    fits = y[0].size == np.prod(span.shape)

    if is_sparse and (asked == "classes" or loss is None or (is_own and _are_classes(y, span.width))):
        return _classes(span, y, loss_setting(loss, "ignore_class"), what)
    if not fits or asked == "classes":
        if is_own and not is_text(y):
            return Output("values", span, is_matched=False)
        advice = " For a y of class numbers or names, use sparse_categorical_crossentropy." if is_sparse else ""
        raise UserError(
            f"{what} has the shape {span.shape}, but each y has {y.shape[1:]}, which the loss cannot match.{advice}"
        )

    labels, is_regression = np.unique(y), loss is not None and not (asked or is_own)
    are_bits = not is_text(y) and np.isin(labels, (0, 1)).all()
    if span.width > 1 and not is_text(y):
        are_shares = labels[0] >= 0 and np.allclose(y.reshape(-1, span.width).sum(-1), 1, atol=1e-3)
        if asked == "one-hot" or (are_shares and asked is None and (are_bits or span.sums_to_one)):
            are_logits = not span.is_probability and not is_regression
            return Output("one-hot", span, are_logits, is_regression=is_regression)

    are_two = len(labels) == 2 and not are_bits
    is_soft = not is_text(y) and labels[0] >= 0 and labels[-1] <= 1
    if is_text(y) or (are_two and not is_soft and (asked == "binary" or (loss is None and span.is_probability))):
        if len(labels) != 2:
            raise UserError(f"y has {len(labels)} classes, so {what} needs that many units, not {span.width}.")
        return _binary(span, loss, labels, is_regression, what)
    if are_bits or (asked == "binary" and is_soft):
        return _binary(span, loss, None, is_regression or not are_bits, what)
    if asked == "binary":
        raise UserError(f"The loss takes two classes, but y has {len(labels)} values from {labels[0]} to {labels[-1]}.")
    if loss is None and are_two and (labels % 1 == 0).all():
        raise UserError(
            f"y has just the values {labels[0]} and {labels[1]}, which may be classes or amounts. Say which, with "
            "loss=keras.losses.BinaryCrossentropy(from_logits=True) or loss='mse'."
        )
    return Output("values", span, is_regression=True, centre=y.reshape(-1, span.width).mean(0, np.float64))


def mismatch_note(output: Output, loss: Any, what: str) -> list[str]:
    """A cross-entropy that is told wrongly what it gets still trains, as under `fit`, but badly."""
    function = getattr(loss, "fn", loss)
    if not any(function is known for known in KINDS_OF_LOSSES if known not in HINGES):
        return []
    takes_logits = bool(loss_setting(loss, "from_logits"))
    if takes_logits != output.range.is_probability:
        return []
    gives = "probabilities" if takes_logits else "values outside 0 to 1"
    return [f"{what} has {gives}, but the loss has from_logits={takes_logits}. That is most likely a mistake."]


def loss_setting(loss: Any, name: str) -> Any:
    return loss.get_config().get(name) if isinstance(loss, keras.Loss) else None


def _are_classes(y: np.ndarray, count: int) -> bool:
    return is_text(y) or bool(np.isin(np.unique(y), np.arange(count)).all())


def _classes(span: Range, y: np.ndarray, ignored: int | None, what: str) -> Output:
    labels = np.unique(y if ignored is None else y[y != ignored])
    are_numbered = not is_text(y) and _are_classes(labels, span.width)
    if not are_numbered and (
        len(labels) > span.width or ignored is not None or not (is_text(y) or (labels % 1 == 0).all())
    ):
        raise UserError(
            f"{what} has {span.width} units, one for each class, but y has {len(labels):,} distinct values, from "
            f"{labels[0]} to {labels[-1]}. For regression, give the model one unit for each target."
        )
    return Output("classes", span, not span.is_probability, None if are_numbered else labels, ignored)


def _binary(span: Range, loss: Any, labels: np.ndarray | None, is_regression: bool, what: str) -> Output:
    if span.sums_to_one and loss is None:
        raise UserError(f"{what} is a softmax, which cannot match a y that does not add up to 1. Use a sigmoid.")
    if span.is_probability:
        are_logits = False
    elif loss is not None:
        are_logits = _rewards_negative_outputs(loss, span)
    elif span.low < -1.01 and span.high > 1.01:
        are_logits = True
    else:
        raise UserError(
            f"{what} takes values from {span.low:.3g} to {span.high:.3g}, so it gives neither probabilities nor "
            "logits. End it in a sigmoid or in no activation, or give a loss."
        )
    return Output("binary", span, are_logits, labels, is_regression=is_regression and labels is None)


def _rewards_negative_outputs(loss: Any, span: Range) -> bool:
    """For y = 0, a loss on logits keeps falling below an output of 0. One on probabilities or values does not."""
    zeros = tf.zeros((2, *span.shape))
    return bool(tf.reduce_mean(loss(zeros, zeros - 1)) < tf.reduce_mean(loss(zeros, zeros)))
