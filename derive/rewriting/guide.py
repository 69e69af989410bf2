"""Sizes at one point. They only steer the rewriter: no identity depends on their being tight."""

from collections.abc import Mapping
from functools import reduce
from operator import add, mul

from flint import arb, ctx, fmpq
from sympy import Expr, S, Symbol

from derive.formula.language import ROWS
from derive.rewriting.algebra import collected
from derive.rewriting.heads import MEANINGS, TAILS, Exp, Log, Power, erfc_tail, erfcx


class Guide:
    """A point, at which `x` is the variable. Use it within one `precision` block."""

    def __init__(self, point: Mapping[Symbol, arb], x: Symbol) -> None:
        self.x = x
        self._known: dict[Expr, arb] = dict(point)

    def __call__(self, expression: Expr) -> arb:
        if expression not in self._known:
            self._known[expression] = self._compute(expression).mid()
        return self._known[expression]

    def sign(self, expression: Expr) -> int:
        return -1 if self(expression) < 0 else 1

    def dominant(self, total: Expr) -> tuple[Expr, Expr]:
        """The largest term of a sum: what varies in it, and its coefficient."""
        terms = collected(total, self.x).items()
        return max(terms, key=lambda term: abs(self(term[0]) * self(term[1])).mid())

    def cancellation(self, terms: list[arb]) -> float:
        """How many times larger the terms are than their sum."""
        size, total = sum(map(abs, terms), arb(0)), abs(sum(terms, arb(0)).mid())
        return min(float(size / total), 1e30) if total > 0 else 1e30 if size > 0 else 1.0

    def cancellation_in(self, total: Expr) -> float:
        return self.cancellation([self(a) * self(b) for a, b in collected(total, self.x).items()])

    def _compute(self, part: Expr) -> arb:
        if part.is_Rational:
            return arb(fmpq(part.p, part.q))
        if part.is_Atom:
            return arb.pi() if part is S.Pi else arb.const_e() if part is S.Exp1 else arb.nan()
        values = [self(argument) for argument in part.args]
        if part.is_Add or part.is_Mul:
            return reduce(add if part.is_Add else mul, values)
        if part.is_Pow or part.func is Power:
            return values[0] ** values[1]
        return self._function(part, *values)

    def _function(self, part: Expr, u: arb) -> arb:
        head, tiny = part.func, arb(2) ** (-ctx.prec // 4)
        if head is Exp:
            # Past this, Arb gives up; all that matters is that the result is beyond any other.
            return u.max(-(arb(2) ** ctx.prec)).min(arb(2) ** ctx.prec).exp()
        if head is Log:
            return u.log()
        if head in TAILS and abs(u) < tiny:
            return self(TAILS[head].at_zero)
        if head in (erfcx, erfc_tail) and u * tiny > 1:
            return 1 / (2 * u) if head is erfc_tail else 1 / (arb.pi().sqrt() * u)
        return self(MEANINGS[head](*part.args)) if head in MEANINGS else ROWS[head].ball(u)
