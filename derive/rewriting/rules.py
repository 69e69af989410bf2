"""Every identity that the rewriter uses. One test has the prover prove each row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf

from sympy import Expr, Integer, Symbol, atan, erf, pi, sqrt, symbols

from derive.formula.domains import NAMED, Domain
from derive.formula.language import erfc, expm1, log1p
from derive.rewriting.heads import (
    Exp,
    Log,
    Power,
    atan_tail,
    erf_tail,
    erfc_tail,
    erfcx,
    exp_tail,
    exp_tail3,
    log_tail,
    log_tail3,
)

u, v, c = symbols("u v c")


@dataclass(frozen=True)
class Rule:
    """`left` equals `right` in `region`, and is worth replacing where u is `between` two sizes."""

    name: str
    left: Expr
    right: Expr
    between: tuple[float, float] = (-inf, inf)
    region: Mapping[Symbol, Domain] = field(default_factory=dict)

    def apply(self, atom: Expr) -> Expr:
        return self.right.xreplace(dict(zip(self.left.args, atom.args, strict=True)))


_POSITIVE = {u: NAMED["positive"]}
_NEGATIVE = {u: Domain(high=Integer(0))}
_BOTH_POSITIVE = {u: NAMED["positive"], v: NAMED["positive"]}
_ABOVE_MINUS_ONE = {u: Domain(Integer(-1))}
_ROOT = Power(u, 1 / Integer(2))
_SMALL = (-1.0, 1.0)

# fmt: off
# These take products apart, so that large factors meet and cancel exactly.
LAWS = (
    Rule("log of a product", Log(u * v), Log(u) + Log(v), region=_BOTH_POSITIVE),
    Rule("log of a power", Log(Power(u, c)), c * Log(u), region=_POSITIVE),
    Rule("log of exp", Log(Exp(u)), u),
    Rule("log near one", Log(1 + u), log1p(u), region=_ABOVE_MINUS_ONE),
    Rule("exp of a sum", Exp(u + v), Exp(u) * Exp(v)),
    Rule("exp of a log", Exp(c * Log(u)), Power(u, c), region=_POSITIVE),
    Rule("power of exp", Power(Exp(u), c), Exp(c * u)),
    Rule("power of a product", Power(u * v, c), Power(u, c) * Power(v, c), region=_BOTH_POSITIVE),
    Rule("power of a power", Power(Power(u, v), c), Power(u, v * c), region=_POSITIVE),
    Rule("whole part of a power", Power(u, c + 1), u * Power(u, c), region=_POSITIVE),
)

# Far from zero, these write a function as its limit and a small remainder.
REFLECTIONS = (
    Rule("atan of a large number", atan(u), pi / 2 - atan(1 / u), (1, inf), _POSITIVE),
    Rule("atan of a large negative", atan(u), -pi / 2 - atan(1 / u), (-inf, -1), _NEGATIVE),
    Rule("erf near one", erf(u), 1 - erfc(u), (0.5, inf)),
    Rule("erf near minus one", erf(u), erfc(-u) - 1, (-inf, -0.5)),
    Rule("erfc near two", erfc(u), 2 - erfc(-u), (-inf, -0.5)),
    Rule("the normal tail", erfc(u), Exp(-(u**2)) * erfcx(u), (0.5, inf)),
)

# Where a sum cancels, these bring out the terms that do so.
EXPANSIONS = (
    Rule("exp near zero", Exp(u), 1 + expm1(u), _SMALL),
    Rule("first term of expm1", expm1(u), u + u**2 * exp_tail(u), _SMALL),
    Rule("second term of expm1", exp_tail(u), (1 + 2 * u * exp_tail3(u)) / 2, _SMALL),
    Rule("first term of log1p", log1p(u), u + u**2 * log_tail(u), _SMALL, _ABOVE_MINUS_ONE),
    Rule("second term of log1p", log_tail(u), (2 * u * log_tail3(u) - 1) / 2, _SMALL,
         _ABOVE_MINUS_ONE),
    Rule("first term of atan", atan(u), u + u**3 * atan_tail(u), _SMALL),
    Rule("first term of erf", erf(u), 2 * u / sqrt(pi) + u**3 * erf_tail(u), _SMALL),
    Rule("erfc near zero", erfc(u), 1 - erf(u), _SMALL),
    Rule("Laplace's fraction", erfcx(u), 1 / (sqrt(pi) * (u + erfc_tail(u))), (0.5, inf)),
)

CONJUGATE = Rule("conjugate", _ROOT, 1 + (u - 1) / (1 + _ROOT), region=_POSITIVE)
LOG_OF_QUOTIENT = Rule("log of a quotient", Log(u) - Log(v), Log(u / v), region=_BOTH_POSITIVE)
SQUARE_NEAR_ONE = Rule("square near one", (1 + u) ** 2, 1 + u * (2 + u))
POWER_NEAR_ONE = Rule("power near one", Power(u, c), 1 + expm1(c * Log(u)), region=_POSITIVE)
# fmt: on

RULES = (
    *LAWS,
    *REFLECTIONS,
    *EXPANSIONS,
    CONJUGATE,
    LOG_OF_QUOTIENT,
    SQUARE_NEAR_ONE,
    POWER_NEAR_ONE,
)
