"""The functions that rewritten expressions are made of.

They are inert, so that SymPy cannot undo a stable form, and each has an exact meaning.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from sympy import Expr, Function, FunctionClass, Rational, S, atan, erf, exp, log, pi, sqrt

from derive.formula.language import erfc, expm1, log1p

Exp, Log, Power, erfcx, erfc_tail = map(Function, ["Exp", "Log", "Power", "erfcx", "erfc_tail"])


@dataclass(frozen=True)
class Tail:
    """What is left of a function past the first terms of its series: f = start + u^order · tail."""

    head: FunctionClass
    function: FunctionClass
    start: tuple[Expr, ...]  # the coefficients of u, u², …
    at_zero: Expr
    radius: float  # within it the tail is computed from its series

    @property
    def order(self) -> int:
        return len(self.start) + 1

    def polynomial(self, u: Expr) -> Expr:
        return sum(c * u**k for k, c in enumerate(self.start, 1))

    def meaning(self, u: Expr) -> Expr:
        return (self.function(u) - self.polynomial(u)) / u**self.order


_HALF = Rational(1, 2)
exp_tail, exp_tail3, log_tail, log_tail3, atan_tail, erf_tail = map(
    Function, ["exp_tail", "exp_tail3", "log_tail", "log_tail3", "atan_tail", "erf_tail"]
)
TAILS = {
    tail.head: tail
    for tail in (
        Tail(exp_tail, expm1, (S.One,), _HALF, 0.5),
        Tail(exp_tail3, expm1, (S.One, _HALF), Rational(1, 6), 1.5),
        Tail(log_tail, log1p, (S.One,), -_HALF, 0.25),
        Tail(log_tail3, log1p, (S.One, -_HALF), Rational(1, 3), 0.375),
        Tail(atan_tail, atan, (S.One, S.Zero), Rational(-1, 3), 0.5),
        Tail(erf_tail, erf, (2 / sqrt(pi), S.Zero), -2 / (3 * sqrt(pi)), 0.75),
    )
}

MEANINGS: dict[FunctionClass, Callable[..., Expr]] = {
    Exp: exp,
    Log: log,
    Power: lambda base, exponent: base**exponent,
    erfcx: lambda u: exp(u**2) * erfc(u),
    erfc_tail: lambda u: exp(-(u**2)) / (sqrt(pi) * erfc(u)) - u,
} | {head: tail.meaning for head, tail in TAILS.items()}


@lru_cache(maxsize=4096)
def in_language(expression: Expr) -> Expr:
    """The same function, written in the formula language."""
    if not expression.args:
        return expression
    return MEANINGS.get(expression.func, expression.func)(*map(in_language, expression.args))
