"""Split a formula into tokens, reading people's habits as what they mean."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from derive.errors import FormulaError, Place
from derive.formula.lettering import spelled

LONGEST_TEXT = 4000

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_TOKEN = re.compile(
    rf"""(?P<space>[^\S\n]+|\#[^\n]*)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
      | (?P<superscript>⁻?[{_SUPERSCRIPTS}]+)
      | (?:[A-Za-z]+\.)*(?P<name>[^\W\d{_SUPERSCRIPTS}][^\W{_SUPERSCRIPTS}]*)  # np.log is log
      | (?P<sign>\*\*|[<>=!]=|[\s\S])""",
    re.VERBOSE,
)
_SIGNS = {
    **dict.fromkeys("−–—", "-"),
    **dict.fromkeys("×·⋅∗", "*"),
    **dict.fromkeys("[{", "("),
    **dict.fromkeys("]}", ")"),
    **{"**": "^", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!=", "\n": ";"},
}
_KEYWORDS = {"and", "or", "not", "if"}


@dataclass(frozen=True)
class Token:
    kind: str  # "number", "name", "end", or the sign or keyword itself
    text: str
    place: Place


def tokenize(text: str) -> list[Token]:
    if len(text) > LONGEST_TEXT:
        raise FormulaError(
            f"The formula has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}."
        )
    tokens: list[Token] = []
    depth = 0
    for match in _TOKEN.finditer(text):
        if match.lastgroup == "space" or (match[0] == "\n" and depth):
            continue
        for token in _tokens_of(match, Place(text, *match.span())):
            depth += (token.kind == "(") - (token.kind == ")")
            tokens.append(token)
    return [*tokens, Token("end", "", Place(text, len(text), len(text)))]


def _tokens_of(match: re.Match[str], place: Place) -> Iterator[Token]:
    if match["number"]:
        yield Token("number", match[0], place)
    elif match["superscript"]:
        yield Token("^", "^", place)
        yield Token("number", unicodedata.normalize("NFKC", match[0]), place)
    elif match["name"] or match[0] == "√":
        name = spelled(match["name"] or "sqrt")
        yield Token(name if name in _KEYWORDS else "name", name, place)
    else:
        sign = _SIGNS.get(match[0], match[0])
        yield Token(sign, sign, place)
