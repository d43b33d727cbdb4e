"""A table's rows, and the one parser of their names: `isrlu(alpha=2)+bn`, `512-256-128+gelu`, `gated(mish)`."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from actlib.errors import UserError, unknown
from actlib.storage import fingerprint

LONGEST_NAME = 1000
_SAFE = re.compile(r"[A-Za-z0-9_+-]{1,200}")


@dataclass(frozen=True)
class Row:
    name: str
    """As tables show it. Spaces and the order of the options do not make another name."""
    activation: str
    options: Mapping[str, Any] = field(default_factory=dict)
    switches: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those in which the row differs from its study, such as `widths`."""
    folder: str = ""
    """Where its runs lie. By default its name or, if some file system could not take that, a safe form of it."""

    @property
    def activation_name(self) -> str:
        """The activation with its options, as `actlib.get` takes it."""
        return activation_name(self.activation, self.options)

    def __post_init__(self) -> None:
        object.__setattr__(self, "switches", tuple(self.switches))
        if not _SAFE.fullmatch(self.folder):  # Nor can an edited study.json lead out of its folder.
            plain = re.sub(r"[^A-Za-z0-9_+]+", "-", self.name)[:60].strip("-")
            safe = self.name if _SAFE.fullmatch(self.name) else f"{plain}-{fingerprint(self.name)[:6]}"
            object.__setattr__(self, "folder", safe)


def parse_row(text: str, switches: Sequence[str] = (), has_widths: bool = False) -> Row:
    """A row of a table that has these `switches`. If it `has_widths`, they may come first, and ReLU is the default."""
    parts, settings = split_outside_brackets(text, "+"), {}
    if has_widths and parts[0][:1].isdigit():
        settings["widths"] = parts.pop(0)
    activation, options = parse_activation(parts[0] if parts else "relu")
    given = parts[1:]
    for switch in given:
        if not switches:
            raise UserError(f"The row {text} has +{switch}, but these rows take no switches.")
        if switch not in switches:
            raise unknown(f"switch in the row {text}:", switch, switches)
    ordered = tuple(switch for switch in switches if switch in given)
    name = "+".join([*settings.values(), *([activation_name(activation, options)] if parts else []), *ordered])
    if list(ordered) != given:
        raise UserError(f"Write the row {text} as {name}.")
    return Row(name, activation, options, ordered, settings)


def parse_activation(text: str) -> tuple[str, dict[str, Any]]:
    """`isrlu(alpha=2)` as its name and options. `gated(NAME)` has the one option `of`, which is NAME as text."""
    name, bracket, rest = (part.strip() for part in text.partition("("))
    if not bracket:
        return name, {}
    if len(text) > LONGEST_NAME:
        raise UserError(f"An activation with its options may have {LONGEST_NAME:,} characters, not {len(text):,}.")
    if name == "gated" and rest.endswith(")"):
        return name, {"of": activation_name(*parse_activation(rest[:-1]))}
    try:
        call = ast.parse(f"f({rest}", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
            raise ValueError
        options = {keyword.arg: _literal(keyword.value) for keyword in call.keywords if keyword.arg}
        if len(options) != len(call.keywords):
            raise ValueError
    except SyntaxError, ValueError, TypeError:
        raise UserError(f"Write options as KEY=VALUE, as in isrlu(alpha=2), not {text!r}.") from None
    return name, dict(sorted(options.items()))


def activation_name(activation: str, options: Mapping[str, Any]) -> str:
    """The text that `parse_activation` reads back."""
    if activation == "gated" and "of" in options:
        return f"gated({options['of']})"
    return f"{activation}({', '.join(f'{k}={v!r}' for k, v in sorted(options.items()))})" if options else activation


def split_outside_brackets(text: str, separator: str) -> list[str]:
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == separator and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id in ("true", "false"):  # As `--set` spells them.
        return node.id == "true"
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    if not isinstance(value := ast.literal_eval(node), int | float | str | None):
        raise ValueError
    return value
