"""Rewrite a smooth expression so that, near a point, no large terms cancel in it.

Logarithms and powers are taken apart around their largest term, and what is left is factored as
a polynomial in its atoms. While some factor still cancels at the point, an atom in it is expanded.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import sympy
from sympy import Add, Expr, Mul, Rational, S

from derive.formula.language import elementary, expm1, log1p
from derive.rewriting.algebra import atoms, deflated, factor, normal, product
from derive.rewriting.guide import Guide
from derive.rewriting.heads import Exp, Log, Power, erfcx
from derive.rewriting.rules import CONJUGATE, EXPANSIONS, POWER_NEAR_ONE, REFLECTIONS, Rule

_HARMLESS = 3.0  # a sum that cancels less than this loses under two bits
_VANISHING = (expm1, log1p, sympy.atan, sympy.erf)  # at 0
_TINY = 2.0**-1000
_MOST_ATTEMPTS = 24
_DEGREES = (1, 2, 3, 4)  # exp(z) is not treated as a power of exp(z/10)


@dataclass(frozen=True)
class Rewriter:
    guide: Guide
    reflections: Sequence[Rule] = REFLECTIONS
    expansions: Sequence[Rule] = EXPANSIONS
    eager: bool = False  # also expand what is too small for a float, cancelling or not
    _best_sums: dict[Expr, Expr] = field(default_factory=dict)  # shared with a copy by `replace`
    _done: dict[Expr, Expr] = field(default_factory=dict, init=False)

    def __call__(self, expression: Expr) -> Expr:
        return self._settled(self._rewritten(elementary(expression)))

    def _rewritten(self, part: Expr) -> Expr:
        if part not in self._done:
            self._done[part] = self._rewrite(part) if part.args else part
        return self._done[part]

    def _rewrite(self, part: Expr) -> Expr:
        arguments = [self._rewritten(argument) for argument in part.args]
        if part.is_Pow and not part.exp.is_Integer:
            constant = part.is_number and part.base.is_Atom and part.exp.is_Rational
            return part if constant else self._power(*arguments)
        if part.is_Add or part.is_Mul or part.is_Pow:
            return part.func(*arguments)
        if part.func is sympy.exp:
            return self._exp(*arguments)
        if part.func is sympy.log:
            return self._log(*arguments)
        return self._reflected(part.func(self._settled(*arguments)))

    def _reflected(self, expression: Expr) -> Expr:
        changes = {
            atom: self._reflected(found)
            for atom in atoms(expression)
            if (found := self._applied(self.reflections, atom)) is not None
        }
        return expression.xreplace(changes)

    def _applied(self, rules: Sequence[Rule], atom: Expr) -> Expr | None:
        for rule in rules:
            low, high = rule.between
            if atom.func is rule.left.func and low < self.guide(atom.args[0]) < high:
                return rule.apply(atom)
        return None

    def _exp(self, u: Expr) -> Expr:
        """Each multiple of a logarithm in the exponent comes down as a power."""
        for atom in atoms(u):
            if atom.func in (Log, log1p) and atom.free_symbols:
                multiple = normal(u.xreplace({atom: atom + 1}) - u)
                if not multiple.has_free(self.guide.x) and atom not in atoms(multiple):
                    base = atom.args[0] + int(atom.func is log1p)
                    return self._power(base, multiple) * self._exp(normal(u - multiple * atom))
        return S.One if (u := self._settled(u)) == 0 else Exp(u)

    def _log(self, v: Expr) -> Expr:
        """A sum of the logarithms of its parts, or one log1p if those would cancel."""
        terms = [power * self._log_of_part(part) for part, power in self._parts(v)]
        total = Add(*terms)
        cancels = self.guide.cancellation([*map(self.guide, Add.make_args(total))]) > _HARMLESS
        if cancels and abs(self.guide(v) - 1) < 0.5:
            return log1p(self._settled(v - 1))
        return total

    def _log_of_part(self, part: Expr) -> Expr:
        if part.func is Exp:
            return part.args[0]
        if part.func is Power:
            return part.args[1] * self._log_of_part(part.args[0])
        if part.is_Rational:
            return sympy.log(part)
        return log1p(normal(part - 1)) if part.is_Add and S.One in part.args else Log(part)

    def _power(self, v: Expr, c: Expr) -> Expr:
        return Mul(*(self._power_of_part(part, c * power) for part, power in self._parts(v)))

    def _power_of_part(self, part: Expr, c: Expr) -> Expr:
        if part.func is Exp:
            return self._exp(c * part.args[0])
        if part.func is Power:
            return self._power_of_part(part.args[0], c * part.args[1])
        if c.has_free(self.guide.x):
            return self._exp(c * self._log_of_part(part))
        c = sympy.expand(c)
        whole = sympy.floor(c.as_coeff_Add()[0])
        if part == 1 or c == whole:
            return part**whole
        if part.is_Rational and c.is_Rational:
            return part**c
        # An exponent and its negative share one atom.
        flip = -1 if (c - whole).could_extract_minus_sign() else 1
        return part**whole * Power(part, flip * (c - whole)) ** flip

    def _parts(self, v: Expr) -> Iterator[tuple[Expr, int]]:
        """A positive `v` as a product of powers of positive atoms and of sums 1 + smaller."""
        coefficient, factors = factor(self._related(self._settled(v)))
        yield abs(coefficient), 1
        for base, power in factors.items():
            largest = Mul(*self.guide.dominant(base)) if base.is_Add else base
            if base.is_Add and self.guide(base) * self.guide(largest) > 0:
                yield from ((part, n * power) for part, n in self._parts(largest))
                yield 1 + normal(base / largest - 1), power
            else:
                yield self.guide.sign(base) * base, power

    def _related(self, expression: Expr) -> Expr:
        """Write exponentials with proportional exponents as powers of one, which is at most 1."""
        families: dict[Expr, dict[Expr, Rational]] = defaultdict(dict)
        for atom in atoms(expression):
            if atom.func is Exp:
                rate, factors = factor(atom.args[0])
                families[product(S.One, factors)][atom] = rate
        changes = {}
        for exponent, rates in families.items():
            sizes = sorted(set(map(abs, rates.values())))
            units: list[Rational] = []
            for size in sizes:
                units.append(_unit_of(size, units))
            for atom, rate in rates.items():
                unit = -self.guide.sign(exponent) * _unit_of(abs(rate), units)
                changes[atom] = Exp(unit * exponent) ** (rate / unit)
        return deflated(expression.xreplace(changes)) if changes else expression

    def _settled(self, expression: Expr) -> Expr:
        """The expression factored, with each factor in its least cancelling form."""
        coefficient, factors = factor(self._related(expression))
        settled = Mul(coefficient, *(self._best_sum(b) ** n for b, n in factors.items()))
        return normal(self._related(self._without_underflow(settled) if self.eager else settled))

    def _best_sum(self, total: Expr) -> Expr:
        if total not in self._best_sums:
            self._best_sums[total] = self._least_cancelling(total)
        return self._best_sums[total]

    def _least_cancelling(self, total: Expr) -> Expr:
        """An expansion makes the sum longer, so it must at least halve the cancellation."""
        best, least = total, self._cancellation(total)
        if least < _HARMLESS:
            return total
        for attempt in islice(self._expanded(total), _MOST_ATTEMPTS):
            if (cancellation := self._cancellation(attempt)) < least / 2:
                best, least = attempt, cancellation
                if cancellation < _HARMLESS:
                    break
        return best

    def _cancellation(self, expression: Expr) -> float:
        sums = (base for base in factor(expression)[1] if base.is_Add)
        return max(map(self.guide.cancellation_in, sums), default=1.0)

    def _expanded(self, total: Expr) -> Iterator[Expr]:
        """The same sum with one atom expanded, then with two, and so on."""
        queue = [total]
        for current in queue:
            coefficient, factors = factor(current)
            worst = max(factors, key=self._cancellation, default=S.One)
            for atom in atoms(worst):
                if atom.has_free(self.guide.x) and (longer := self._expansion(atom)) is not None:
                    rest = product(coefficient, factors | {worst: 0})
                    attempt = normal(rest * worst.xreplace({atom: longer}) ** factors[worst])
                    if attempt not in queue:
                        queue.append(attempt)
                        yield attempt

    def _expansion(self, atom: Expr) -> Expr | None:
        if atom.func is not Power:
            return self._applied(self.expansions, atom)
        base, exponent = atom.args
        if not 0.25 < self.guide(atom) < 2:
            return None
        if exponent == S.Half:
            return CONJUGATE.apply(atom)
        return POWER_NEAR_ONE.apply(atom).xreplace({Log(base): self._log_of_part(base)})

    def _without_underflow(self, expression: Expr) -> Expr:
        """Bring out the leading term of those atoms that may be too small for a float."""
        changes = {
            atom: longer
            for atom in atoms(expression)
            if atom.func is erfcx or (atom.func in _VANISHING and 0 < abs(self.guide(atom)) < _TINY)
            if (longer := self._expansion(atom)) is not None
        }
        return expression.xreplace(changes)


def _unit_of(rate: Rational, units: list[Rational]) -> Rational:
    return next((unit for unit in units if rate / unit in _DEGREES), rate)
