"""Claims that are written as formulas."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from sympy import Expr, Symbol

from derive.balls.evaluation import ball, enclose, precision
from derive.balls.reference import PRECISIONS, is_tight
from derive.formula.definition import Formula
from derive.formula.notation import plain
from derive.formula.parser import Parsed, parse
from derive.formula.syntax import statements
from derive.formula.tokens import tokenize
from verify.errors import InputError


def read_formula(name: str, given: Any, names: Mapping[str, Expr]) -> Parsed:
    if not isinstance(given, str | Expr | Real):
        raise InputError(f"The {name} must be a formula or a function, not {type(given).__name__}.")
    return parse(_text(given), names)


def names_in(formula: Formula, claim: Any) -> dict[str, Expr]:
    """All that a claim may mention: z, y, the parameters, and the loss's own definitions."""
    names = {str(symbol): symbol for symbol in formula.region}
    names |= {str(symbol): value for symbol, value in formula.values.items()}
    ends = [token.place.end for token in tokenize(formula.text.rstrip("; \n")) if token.kind == ";"]
    inherited = _defined(formula.text) - (_defined(claim) if isinstance(claim, str) else set())
    return names | {k: parse(formula.text[: ends[-1]] + k, names).expression for k in inherited}


def _defined(text: str) -> set[str]:
    return {name.text for name, _ in statements(text) if name}


def _text(given: Any) -> str:
    return plain(given) if isinstance(given, Expr) else str(given)


def value_at(expression: Expr, point: Mapping[Symbol, float]) -> float:
    """The nearest float, or NaN where there is no value or the balls cannot tell."""
    for bits in PRECISIONS:
        with precision(bits):
            found = enclose(expression, {name: ball(value) for name, value in point.items()})
            if is_tight(found):
                return float(found)
    return float("nan")
