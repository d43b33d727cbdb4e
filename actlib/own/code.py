"""A fingerprint of Python code that no graph shows, such as a callback's."""

import sys
import sysconfig
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from actlib.storage import fingerprint
from actlib.tasks.task import UNKNOWN

LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))


class _Opaque(Exception):
    pass


def code_fingerprint(thing: Any, opaque: str | None = None) -> str:
    """Of the thing, and of all code and values of the user's that it refers to. Installed code counts by its name.

    An object that cannot be looked into makes it `UNKNOWN`, unless `opaque` is given to stand for it.
    """
    seen: dict[int, tuple[int, Any]] = {}

    def plain(thing: Any, names: tuple[str, ...] = ()) -> Any:
        if isinstance(thing, str | bytes | int | float | complex | np.generic | np.dtype | PurePath | range | None):
            return repr(thing)
        if isinstance(thing, np.ndarray | tf.Variable) or (tf.is_tensor(thing) and thing.dtype.is_numeric):
            return fingerprint(np.asarray(thing))
        if isinstance(thing, tuple):
            return [plain(item) for item in thing]
        if isinstance(thing, set | frozenset):
            return sorted(str(plain(item)) for item in thing)
        if isinstance(thing, ModuleType):
            used = {} if _is_installed(thing) else vars(thing)
            return [
                thing.__name__,
                [plain(used[name], names) for name in names if name in used and used[name] is not thing],
            ]
        if id(thing) in seen:
            return seen[id(thing)][0]
        seen[id(thing)] = len(seen), thing  # Held, so that its id is not given to another.
        return [type(thing).__name__, *inside(thing)]

    def inside(thing: Any) -> list[Any]:
        if isinstance(thing, list | dict):
            return [plain(item) for item in (thing.items() if isinstance(thing, dict) else thing)]
        if isinstance(thing, CodeType):
            return [thing.co_code.hex(), plain(thing.co_consts), thing.co_names]
        if isinstance(thing, FunctionType):
            held = [cell.cell_contents for cell in thing.__closure__ or ()]
            if _is_installed(sys.modules.get(thing.__globals__.get("__name__", ""))):
                return [thing.__module__, thing.__qualname__, plain(vars(thing).get("__wrapped__"))]
            names = _names(thing.__code__)
            held += [thing.__globals__[name] for name in names if name in thing.__globals__]
            return [plain((thing.__code__, thing.__defaults__, thing.__kwdefaults__)), [plain(v, names) for v in held]]
        if isinstance(thing, type):
            if _is_installed(sys.modules.get(thing.__module__)):
                return [thing.__module__, thing.__qualname__]
            members = {k: v for k, v in vars(thing).items() if isinstance(v, FunctionType) or k[0] != "_"}
            members.pop("__annotate_func__", None)  # It holds the class's line number.
            return [plain(thing.__bases__), plain(members)]
        if isinstance(thing, BuiltinFunctionType | np.ufunc):
            return [thing.__name__]
        if isinstance(thing, MethodType | partial | property | staticmethod | classmethod):
            parts = ("__func__", "__self__", "func", "args", "keywords", "fget")
            return [plain(getattr(thing, part, None)) for part in parts]
        try:
            return [plain(thing.__reduce_ex__(4)[1:3])]
        except Exception:
            if opaque is None:
                raise _Opaque from None
            return [opaque]

    try:
        return fingerprint(plain(thing))
    except _Opaque, RecursionError:
        return opaque or UNKNOWN


def _names(code: CodeType) -> tuple[str, ...]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return (*code.co_names, *inner)


def _is_installed(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None)
    return module is not None and module.__name__ != "__main__" and (file is None or file.startswith(LIBRARIES))
