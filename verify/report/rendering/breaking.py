"""Where a long formula may break across lines. Neither browsers nor TeX displays do it unasked."""

import re

_TOKEN = re.compile(r"\\(?:left|right)(?![A-Za-z])\s*(?:\\[A-Za-z]+|\\?.)|\\[A-Za-z]+|\\?.", re.S)
_OPENS = re.compile(r"[{(\[]|\\\{|\\begin|\\left(?!arrow|rightarrow).+|\\l[vV]ert", re.S)
_CLOSES = re.compile(r"[})\]]|\\\}|\\end|\\right(?!arrow).+|\\r[vV]ert", re.S)
_RELATIONS = {"=", "<", ">", r"\le", r"\leq", r"\ge", r"\geq", r"\ne", r"\neq", r"\approx"}
_SIGNS = {"+", "-"}
_GAPS = {r"\quad", r"\qquad"}
_BEFORE_A_SIGN = _RELATIONS | _SIGNS | _GAPS | {"^", "_", ",", r"\to", r"\cdot", r"\times", "|"}


def clauses(latex: str) -> list[list[str]]:
    """The formula cut at its outermost relations and gaps, and each part cut into its terms.

    Every piece is LaTeX by itself: one that begins with an operator has an empty left operand.
    """
    parts, depth, previous = [[""]], 0, ","
    for token in _TOKEN.findall(latex):
        if depth == 0 and previous != ",":
            if token in _RELATIONS and previous not in {r"\not", "^", "_"}:
                parts.append(["{}"])
            elif token in _SIGNS and previous not in _BEFORE_A_SIGN:
                parts[-1].append("{}")
        parts[-1][-1] += token
        if depth == 0 and token in _GAPS:
            parts.append([""])
        depth += bool(_OPENS.fullmatch(token)) - bool(_CLOSES.fullmatch(token))
        previous = previous if token.isspace() else token
    return [terms for terms in parts if terms[0].strip()]
