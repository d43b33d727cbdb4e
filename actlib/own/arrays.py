"""Checks a user's arrays."""

from collections.abc import Sized
from typing import Any

import keras
import numpy as np
import pandas as pd

from actlib.console import first_few
from actlib.data.feeds import Arrays, leaves, mapped
from actlib.errors import UserError
from actlib.storage import fingerprint

FEWEST = 10
"""Examples that can be split."""
VALUES_AT_ONCE = 1 << 22


def checked(data: Any, name: str) -> Arrays:
    """`(x, y)` or `(x, y, sample_weight)` as NumPy arrays, if they can be trained on. y may be text."""
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise UserError(
            f"{name} must be (x, y) or (x, y, sample_weight), a tf.data.Dataset of those, or a function giving one."
        )
    given = {title: part for title, part in zip(("x", "y", "sample_weight"), data, strict=False) if part is not None}
    if not given.keys() >= {"x", "y"}:
        raise UserError(f"{name} needs both x and y. For an autoencoder, give (x, x).")
    count = _count(list(given.values()))
    parts = {title: _converted(part, title, name, count) for title, part in given.items()}
    arrays = Arrays(*parts.values())
    for title, part in parts.items():
        for leaf in leaves(part):
            if len(leaf) != len(arrays):
                raise UserError(f"In {name}, {title} has {len(leaf):,} examples but y has {len(arrays):,}.")
    if "sample_weight" in parts and any((weights < 0).any() for weights in leaves(arrays.weights)):
        raise UserError(f"sample_weight of {name} has values below 0.")
    return Arrays(arrays.x, arrays.y, *([mapped(_floats, arrays.weights)] if "sample_weight" in parts else []))


def with_columns_of(reference: Any, data: Any, name: str) -> Any:
    """`data`, with the columns of its DataFrames in the order of the reference's."""
    if isinstance(reference, pd.DataFrame) and isinstance(data, pd.DataFrame):
        if list(data.columns) == list(reference.columns):
            return data
        if odd := set(data.columns) ^ set(reference.columns):
            raise UserError(f"Only one of data and {name} has the columns {first_few(sorted(map(str, odd)))}.")
        if not (data.columns.is_unique and reference.columns.is_unique):
            raise UserError(f"{name} has its columns in another order than data, and some share a name. Rename those.")
        return data[reference.columns]
    if isinstance(reference, dict) and isinstance(data, dict):
        return {key: with_columns_of(reference.get(key), part, name) for key, part in data.items()}
    if isinstance(reference, tuple | list) and isinstance(data, tuple | list) and len(data) < FEWEST:
        return (*(with_columns_of(*pair, name) for pair in zip(reference, data, strict=False)), *data[len(reference) :])
    return data


def shaped_like(reference: Arrays, arrays: Arrays, name: str) -> Arrays:
    """The arrays in the reference's form: a y of shape (n,) and one of (n, 1) mean the same."""

    def alike(title: str, model: Any, part: Any) -> Any:
        if isinstance(model, dict) and isinstance(part, dict) and model.keys() == part.keys():
            return {key: alike(title, model[key], part[key]) for key in model}
        if isinstance(model, tuple) and isinstance(part, tuple) and len(model) == len(part):
            return tuple(alike(title, *pair) for pair in zip(model, part, strict=True))
        if not (isinstance(model, np.ndarray) and isinstance(part, np.ndarray)):
            raise UserError(f"{title} of {name} does not have the same parts as that of data.")
        if is_text(model) != is_text(part):
            raise UserError(f"{title} is text in only one of data and {name}.")
        if [size for size in model.shape[1:] if size != 1] == [size for size in part.shape[1:] if size != 1]:
            return part.reshape(len(part), *model.shape[1:])
        return part  # Sequences may be padded to another length. If the model cannot take that, it will say so.

    return Arrays(alike("x", reference.x, arrays.x), alike("y", reference.y, arrays.y), arrays.weights)


def example_digests(arrays: Arrays) -> np.ndarray:
    """A number for each example, equal for those with the same inputs and targets, whatever the dtypes."""
    digests = np.zeros(len(arrays), np.uint64)
    for place, leaf in enumerate(leaves((arrays.x, arrays.y))):
        table = leaf.reshape(len(leaf), -1)
        factors = np.random.default_rng(place).integers(1 << 63, size=table.shape[1], dtype=np.uint64) * 2 + 1
        step = max(1, VALUES_AT_ONCE // table.shape[1])
        for start in range(0, len(table), step):
            values = table[start : start + step].ravel()
            values = values.astype(object) if is_text(leaf) else values.astype(np.float64) + 0.0  # -0 becomes 0.
            mixed = pd.util.hash_array(values).reshape(-1, table.shape[1])
            digests[start : start + step] += (mixed * factors).sum(1)
    return digests


def arrays_fingerprint(arrays: Arrays) -> str:
    return fingerprint(sorted(arrays.x) if isinstance(arrays.x, dict) else None, *leaves(arrays.parts))


def is_text(array: np.ndarray) -> bool:
    return array.dtype.kind == "U"


def _count(parts: list[Any]) -> int:
    """The number of examples. A list may hold the examples, or an array for each of the model's inputs."""
    for part in parts:
        if not _may_be_several(part):
            first = next(iter(part.values()), ()) if isinstance(part, dict) else part
            return len(first) if isinstance(first, Sized) and np.iterable(first) else 0
    return len(parts[0][0]) if len(parts[0]) < FEWEST else len(parts[0])


def _may_be_several(part: Any) -> bool:
    return isinstance(part, list | tuple) and len(part) > 0 and all(np.ndim(item) for item in part[:FEWEST])


def _converted(part: Any, title: str, name: str, count: int) -> Any:
    if isinstance(part, dict):
        return {key: _converted(item, f"{title}[{key!r}]", name, count) for key, item in part.items()}
    is_several = _may_be_several(part) and all(len(item) == count for item in part[:FEWEST])
    if is_several and (len(part) != count or (isinstance(part, tuple) and count < FEWEST)):
        return tuple(_array(item, f"{title}[{k}] of {name}", title[0] == "y") for k, item in enumerate(part))
    return _array(part, f"{title} of {name}", may_be_text=title[0] == "y")


def _array(values: Any, name: str, may_be_text: bool) -> np.ndarray:
    try:
        array = np.asarray(values)
        kind = pd.api.types.infer_dtype(array.ravel(), skipna=True) if array.dtype.kind in "OSUT" else ""
        if kind in ("string", "bytes") and may_be_text:
            missing, array = pd.isna(array), np.strings.decode(array.astype(bytes)) if kind == "bytes" else array
            array = array.astype(object).astype(str)
        elif kind in ("string", "bytes") or array.dtype.kind not in "biufO":
            raise TypeError
        else:
            array = _numbers(array)
            missing = ~np.isfinite(array)
    except ValueError, TypeError:
        is_table = isinstance(values, pd.DataFrame)
        text = values.select_dtypes(exclude=["number", "bool"]).columns.tolist() if is_table else []
        raise UserError(
            f"{name} is not a rectangular array of numbers{f' (see the columns {text})' if text else ''}. "
            "Encode text and categories as numbers, as pandas.get_dummies does, and pad sequences."
        ) from None
    if not array.ndim or not array.size:
        raise UserError(f"{name} has no examples.")
    if len(bad := np.flatnonzero(missing.reshape(len(array), -1).any(1))):
        raise UserError(
            f"{name} has NaN or infinite values in {len(bad):,} of its examples, first at position {bad[0]}. "
            "Drop or fill them."
        )
    return array


def _numbers(array: np.ndarray) -> np.ndarray:
    if array.dtype == object:  # As a DataFrame of several dtypes is, with pandas's own missing value.
        if any(isinstance(value, str) for value in array.ravel()[:1000]):
            raise TypeError
        array = np.where(pd.isna(array), np.nan, array)
    return array.astype(np.int32) if array.dtype == bool else array if array.dtype.kind in "iu" else _floats(array)


def _floats(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return array.astype(keras.config.floatx(), copy=False)
