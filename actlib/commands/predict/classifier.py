"""What the predictors of classes share."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from actlib.errors import UserError


def likeliest(file: Path, probabilities: np.ndarray, classes: list[str] | None) -> Sequence[Any]:
    best = int(probabilities.argmax())
    return str(file), classes[best] if classes else best, round(float(probabilities[best]), 4)


def load_model(path: Path) -> Any:
    import keras

    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, UserError):  # Keras wraps what a layer raises.
            cause = cause.__cause__ or cause.__context__
        raise cause or UserError(f"{path} is missing, damaged, or holds code: {str(error).splitlines()[0]}") from error
