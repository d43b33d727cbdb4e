"""Files that appear whole or not at all, and say which format they are in."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from actlib.errors import UserError


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` once the block succeeds. The caller holds the folder's lock."""
    draft = path.with_name(f".draft.{path.name}")  # The suffix stays, because Keras and matplotlib go by it.
    try:
        with writing_to(path):
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Names the path in errors that name none, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: dict[str, Any], format: int = 1) -> None:
    write_text(path, json.dumps({"format": format, **content}, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """A file of a kind that has had one format only."""
    return read_versioned(path, 1, "Restore it, or delete it and run again.")[1]


def read_versioned(path: Path, newest: int, if_damaged: str) -> tuple[int, dict[str, Any]]:
    """A file's format and its content."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). {if_damaged}") from error
    if not isinstance(content, dict) or "format" not in content:
        raise UserError(f"{path} was not written by actlib. Choose another folder.")
    if (found := content.pop("format")) not in range(1, newest + 1):
        raise UserError(f"{path} is in format {found}, and this actlib reads up to format {newest}. Upgrade actlib.")
    return found, content


def fingerprint(*parts: Any) -> str:
    """A short digest of arrays and of anything that JSON can hold."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype != object:
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(json.dumps(part.tolist() if isinstance(part, np.ndarray) else part, default=str).encode())
    return digest.hexdigest()[:16]
