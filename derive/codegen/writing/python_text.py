"""Pieces of Python source, laid out as a formatter would."""

import json
from collections.abc import Sequence
from math import inf

from derive.codegen.forms.printer import number_source

WIDTH = 100


def function_source(
    name: str, arguments: Sequence[str], returns: str, statements: Sequence[str]
) -> str:
    """A function in which NumPy gives no warning."""
    listed = ", ".join(arguments)
    head = f"def {name}({listed}) -> {returns}:"
    if len(head) > WIDTH:
        head = f"def {name}(\n    {listed}\n) -> {returns}:"
    return '@np.errstate(all="ignore")\n' + "\n    ".join([head, *statements])


def assignment(name: str, data: object) -> str:
    return f"{name} = {_laid_out(data, len(f'{name} = '), '')}"


def literal(data: object) -> str:
    """Plain data on one line. Any text stays text."""
    return _laid_out(data, -inf, "")


def _laid_out(data: object, used: float, indent: str) -> str:
    """Data as source, of which the first line follows `used` columns."""
    match data:
        case str():
            return json.dumps(data, ensure_ascii=not data.isprintable())
        case float():
            return number_source(data)
        case dict():
            return _listed("{}", [(f"{literal(k)}: ", v) for k, v in data.items()], used, indent)
        case list():
            return _listed("[]", [("", item) for item in data], used, indent)
    return repr(data)


def _listed(brackets: str, items: list[tuple[str, object]], used: float, indent: str) -> str:
    opening, closing = brackets[0], brackets[1]
    line = opening + ", ".join(key + literal(value) for key, value in items) + closing
    if used + len(line) < WIDTH:
        return line
    inner = indent + "    "
    rows = (f"{inner}{key}{_laid_out(value, len(inner + key), inner)},\n" for key, value in items)
    return f"{opening}\n{''.join(rows)}{indent}{closing}"
