"""Numbers and lists as a reader expects to see them."""

import re
from collections.abc import Iterable, Sequence
from math import isinf, isnan

from verify.report.document import Span, Text, math

_EXPONENT = re.compile(r"\^(\((?:[^()^]|\([^()^]*\))+\)|\d+(?:\.\d+)?|[^\W\d]+)")


def number_latex(value: float, digits: int = 6) -> str:
    if isnan(value):
        return r"\mathrm{NaN}"
    if isinf(value):
        return r"\infty" if value > 0 else r"-\infty"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    factor = "" if mantissa == "1" else rf"{mantissa} \times "
    return f"{factor}10^{{{int(exponent)}}}" if exponent else mantissa


def number(value: float, digits: int = 6) -> Span:
    return math(number_latex(value, digits))


def vector(values: Iterable[float], digits: int = 6) -> Span:
    return math("(" + r",\; ".join(number_latex(value, digits) for value in values) + ")")


def typeset(text: str) -> Text:
    """A sentence of `derive`'s, with each exponent such as e^(−t) raised."""
    pieces = _EXPONENT.split(text)
    return tuple(
        Span("raised", piece[1:-1] if piece[0] == "(" else piece) if index % 2 else piece
        for index, piece in enumerate(pieces)
    )


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[Text]) -> Text:
    """The items as "a, b and c"."""
    if len(items) < 2:
        return tuple(items)
    return (*((item, ", ") for item in items[:-2]), items[-2], " and ", items[-1])


def sentence(text: str) -> str:
    """Close the text with a full stop, unless it is empty or has one."""
    return text if not text or text.endswith((".", "?", "!")) else f"{text}."
