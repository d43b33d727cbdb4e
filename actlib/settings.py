"""Settings as frozen dataclasses: their checks, and changing them from text."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args, get_origin, get_type_hints

from actlib.errors import UserError, unknown


def within(default: Any, low: float, high: float = math.inf) -> Any:
    """A numeric field that must lie from `low` to `high`."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def added(default: Any, *, before: Any, low: float | None = None, high: float = math.inf) -> Any:
    """A field that earlier runs did not record. They were trained as if it were `before`."""
    return dataclasses.field(
        default=default, metadata={"before": before} | ({} if low is None else {"range": (low, high)})
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    def __post_init__(self) -> None:
        types = get_type_hints(type(self))
        for field in dataclasses.fields(self):
            value, kind = getattr(self, field.name), types[field.name]
            if get_origin(kind) is Literal and value not in get_args(kind):
                raise unknown(field.name, str(value), get_args(kind))
            if "range" in field.metadata:
                low, high = field.metadata["range"]
                if not (isinstance(value, kind | int) and low <= value <= high and math.isfinite(value)):
                    span = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
                    raise UserError(f"{field.name} must be {_KINDS[kind]} {span}, not {value!r}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """What every experiment has."""

    epochs: int = within(100, 1, 1_000_000)
    batch_size: int = within(100, 1, 1_000_000)
    precision: Literal["float32", "bfloat16"] = "float32"


def change[S: Settings](settings: S, assignments: Iterable[str]) -> S:
    """`settings` with each `KEY=VALUE` applied."""
    types = get_type_hints(type(settings))
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        key = key.replace("-", "_")
        if not equals:
            raise UserError(f"Write a setting as KEY=VALUE, not {assignment!r}. The keys are: {', '.join(types)}.")
        if key not in types:
            raise unknown("setting", key, types)
        try:
            changes[key] = _PARSERS.get(types[key], str)(text)
        except ValueError, KeyError:
            raise UserError(f"{key} must be {_KINDS[types[key]]}, not {text!r}.") from None
    return dataclasses.replace(settings, **changes)


def unrecorded(settings: type[Settings], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the fields that were added after these settings were stored."""
    fields = [field for field in dataclasses.fields(settings) if field.name not in stored]
    return {field.name: field.metadata.get("before", field.default) for field in fields}


def given(options: object, settings: type[Settings]) -> list[str]:
    """The command-line options that are named like the settings' fields, as `KEY=VALUE`."""
    values = {field.name: getattr(options, field.name, None) for field in dataclasses.fields(settings)}
    return [f"{key}={value}" for key, value in values.items() if value is not None]


_KINDS = {int: "a whole number", float: "a number", bool: "true or false"}
_PARSERS: dict[type, Any] = {int: int, float: float, bool: lambda text: {"true": True, "false": False}[text.lower()]}
