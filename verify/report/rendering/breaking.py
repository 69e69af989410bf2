"""Where a long formula may break across lines. Neither browsers nor TeX displays do it unasked."""

import re

_TOKEN = re.compile(r"\\(?:left|right|Big[lr])\b\s*(?:\\[A-Za-z]+|\\?.)|\\[A-Za-z]+|\\?.", re.S)
_OPENS = re.compile(r"[{(\[]|\\\{|\\begin|\\left\b.+|\\l[vV]ert", re.S)
_CLOSES = re.compile(r"[})\]]|\\\}|\\end|\\right\b.+|\\r[vV]ert", re.S)
_RELATIONS = {"=", "<", ">", r"\le", r"\leq", r"\ge", r"\geq", r"\ne", r"\neq", r"\approx"}
_SIGNS = {"+", "-"}
_GAPS = {r"\quad", r"\qquad", r"\;"}
_NO_OPERAND = {
    *_RELATIONS,
    *_SIGNS,
    *_GAPS,
    *"^_,",
    r"\to",
    r"\cdot",
    r"\times",
    r"\not",
    r"\Bigl(",
}
_LONGEST_BRACKET = 36  # in tokens: about the width of a phone


def terms(latex: str) -> list[str]:
    """The formula cut before its outermost operators, and after its gaps.

    Every piece is LaTeX by itself: one that begins with an operator has an empty left operand.
    """
    pieces, depth, previous = [""], 0, ","
    operators = _RELATIONS | _SIGNS
    for token in _loosened(_TOKEN.findall(latex)):
        if depth == 0 and token in operators and previous not in _NO_OPERAND:
            pieces.append("{}")
        pieces[-1] += token
        if depth == 0 and token in _GAPS:
            pieces.append("")
            operators = _SIGNS  # what follows is a list of conditions, each best kept whole
        depth += bool(_OPENS.fullmatch(token)) - bool(_CLOSES.fullmatch(token))
        previous = previous if token.isspace() else token
    return [piece for piece in pieces if piece.strip()]


def _loosened(tokens: list[str]) -> list[str]:
    """Long brackets get a fixed size, so that their two ends may stand on different lines."""
    tokens, opened = list(tokens), []
    for end, token in enumerate(tokens):
        if _OPENS.fullmatch(token):
            opened.append(end)
        elif _CLOSES.fullmatch(token) and opened:
            start = opened.pop()
            inside = [each for each in tokens[start:end] if each.strip(" {}^_")]
            is_round = (tokens[start], token) == (r"\left(", r"\right)")
            if is_round and len(inside) > _LONGEST_BRACKET and r"\begin" not in inside:
                tokens[start], tokens[end] = r"\Bigl(", r"\Bigr)"
    return tokens
