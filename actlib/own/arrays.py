"""Checks a user's arrays, and splits them."""

from typing import Any

import numpy as np
import pandas as pd

from actlib.data.feeds import Arrays
from actlib.errors import UserError
from actlib.storage import fingerprint

HELD_OUT = 0.15  # For each of eva and test.
FEWEST = 10


def checked(data: Any, name: str) -> Arrays:
    """`(x, y)` as NumPy arrays, if they can be trained on."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise UserError(f"{name} must be (x, y), a tf.data.Dataset of such pairs, or a function that returns one.")
    x, y = data[0], _numbers(data[1], f"y of {name}")
    several = (
        isinstance(x, list | tuple) and len(x) != len(y) and all(np.ndim(part) and len(part) == len(y) for part in x)
    )
    parts = x if isinstance(x, dict) else dict(enumerate(x)) if several else {None: x}
    parts = {key: _numbers(part, f"x{'' if key is None else [key]} of {name}") for key, part in parts.items()}
    for part in parts.values():
        if len(part) != len(y):
            raise UserError(f"In {name}, x has {len(part):,} examples but y has {len(y):,}.")
    return Arrays(parts if isinstance(x, dict) else tuple(parts.values()) if several else parts[None], y)


def split(train: Arrays, eva: Arrays | None, test: Arrays | None) -> dict[str, Arrays]:
    """What is not given is taken from the training data, in the same way for every row and seed."""
    count = max(2, round(HELD_OUT * len(train)))
    if (eva is None or test is None) and len(train) < FEWEST:
        raise UserError(f"There are {len(train)} examples, too few to split. At least {FEWEST} are needed.")
    if test is None:
        train, test = hold_out(train, count)
    if eva is None:
        train, eva = hold_out(train, count)
    return {"train": train, "eva": eva, "test": test}


def hold_out(arrays: Arrays, count: int) -> tuple[Arrays, Arrays]:
    """The rest, and `count` random examples, with the classes in proportion if `y` looks like classes."""
    from sklearn.model_selection import train_test_split

    _, kinds, sizes = np.unique(arrays.y, axis=0, return_inverse=True, return_counts=True)
    are_classes = sizes.min() > 1 and len(sizes) <= min(count, len(arrays) - count)
    rest, held = train_test_split(
        np.arange(len(arrays)), test_size=count, random_state=0, stratify=kinds if are_classes else None
    )
    return arrays[rest], arrays[held]


def columns(arrays: Arrays) -> list[np.ndarray]:
    x = arrays.x
    return [*([x[key] for key in sorted(x)] if isinstance(x, dict) else x if isinstance(x, tuple) else [x]), arrays.y]


def example_digests(arrays: Arrays) -> np.ndarray:
    return np.array(
        [int(fingerprint(*map(np.asarray, line)), 16) for line in zip(*columns(arrays), strict=True)], np.uint64
    )


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        array = values.to_numpy(na_value=np.nan) if _is_mixed(values) else np.asarray(values)
        if array.dtype.kind not in "biu":
            if array.dtype.kind not in "fO" or any(isinstance(value, str) for value in array.ravel()[:1000]):
                raise TypeError
            with np.errstate(over="ignore"):
                array = array.astype(np.float32, copy=False)
    except (ValueError, TypeError):
        text = (
            values.select_dtypes(exclude=["number", "bool"]).columns.tolist()
            if isinstance(values, pd.DataFrame)
            else []
        )
        raise UserError(
            f"{name} is not a rectangular array of numbers{f' (see the columns {text})' if text else ''}. "
            "Encode text and categories as numbers, and pad sequences."
        ) from None
    if not array.ndim or not array.size:
        raise UserError(f"{name} has no examples.")
    if len(bad := np.flatnonzero(~np.isfinite(array).reshape(len(array), -1).all(1))):
        raise UserError(
            f"{name} has NaN or infinite values in {len(bad):,} of its examples, first at position {bad[0]}. "
            "Drop or fill them."
        )
    return array.astype(np.int32) if array.dtype == bool else array


def _is_mixed(values: Any) -> bool:
    """pandas data that NumPy would hold as objects, with pandas's own missing value among them."""
    return isinstance(values, pd.DataFrame | pd.Series) and np.asarray(values).dtype == object
