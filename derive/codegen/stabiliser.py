"""Accurate forms for ℓ, ℓ′ and ℓ″: choose them on some points, check them on fresh ones, repeat.

Forms are chosen to use at most half of the error that is allowed. All this is testing, not proof.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from time import thread_time

import numpy as np
from sympy import Expr, S, Symbol, preorder_traversal

from derive.balls.contract import MOVE, Array
from derive.codegen.candidates.operation_order import Zeros
from derive.codegen.checking.evidence import Evidence
from derive.codegen.checking.sampling import LABEL_DECADES, Points, Sampler, concatenated
from derive.codegen.choosing.branches import joined
from derive.codegen.choosing.piecewise import Leaves
from derive.codegen.choosing.search import Pool
from derive.codegen.forms.nodes import (
    SIZE,
    X,
    as_written,
    below,
    bracketed,
    choice,
    opened,
    same,
    slow,
    slow_if,
)
from derive.codegen.forms.printer import compiled
from derive.codegen.splitting.pieces import cut, piece, seams
from derive.codegen.splitting.variables import Chart, charts
from derive.formula.definition import Formula
from derive.formula.domains import REAL
from derive.formula.language import absolute, y, z

_ROUNDS, _WARY_ROUNDS = 6, 3
_SECONDS, _LAST_SECONDS = 6.0, 1.5  # of CPU: to look for forms, and then to settle on some
_SHARES = (0.5, 0.75)  # of the allowed error: the second only where the first leaves points slow
_CHECKED_SHARE = 0.8
_MODEST, _USUAL_DECADES = S(5), 12


@dataclass(frozen=True)
class Stabilised:
    """Forms in z, y and the free parameters, and the points at which they were checked."""

    formula: Formula
    forms: tuple[Expr, ...]
    hints: Mapping[Expr, str]  # names for parts of them
    evidence: Evidence


def stabilise(formula: Formula, orders: int = 3) -> Stabilised:
    """Forms for the first `orders` of ℓ, ℓ′, ℓ″. Where no fast one holds, they are `slow`."""
    first = _Stabiliser(formula, orders, _SECONDS, LABEL_DECADES)
    found = first.run()
    if first.sampler.breadth == 1 or not any(form.has(slow) for form in found.forms):
        return found
    # A huge exponent or label may be beyond floats. That is no reason to be slow for usual ones.
    wide = {name: span for name, span in formula.ranges.items() if span.low < _MODEST < span.high}
    modest = {name: replace(span, high=_MODEST, high_closed=True) for name, span in wide.items()}
    narrowed = replace(formula, ranges={**formula.ranges, **modest})
    usual = _Stabiliser(narrowed, orders, _SECONDS / 2, _USUAL_DECADES).run()
    tests = [below(_MODEST, name) for name in wide]
    if formula.labels.points is None and not first.sampler.shifts:
        size, limit = choice(same(y, 0), 1, absolute(y)), S(10) ** _USUAL_DECADES
        tests += [below(limit, absolute(y)), below(size, 1 / limit)]
    forms = (
        slow_if(tests, fast) if form.has(slow) and not fast.has(slow) else form
        for form, fast in zip(found.forms, usual.forms, strict=True)
    )
    return replace(found, forms=tuple(forms))


class _Stabiliser:
    def __init__(self, formula: Formula, orders: int, seconds: float, label_decades: int) -> None:
        self.formula, self.orders = formula, range(orders)
        self.charts = charts(formula.expression, formula.region)
        region = {**formula.region, X: formula.scores}
        self.trees = [[cut(c.function, region, k == 0) for k in (0, 1, 1)] for c in self.charts]
        self.seams = [
            _placed(seam, chart)
            for chart, trees in zip(self.charts, self.trees, strict=True)
            for seam in seams(trees[0])
        ]
        unused = formula.labels == REAL and not formula.expression.has(y)
        shifts = unused or opened(self.charts[0].variable) == z - y
        self.sampler = Sampler(formula.region, _notable(self.seams), shifts, label_decades)
        self.deadline = thread_time() + seconds
        self.pools = {
            (leaf.args[0], order): Pool(leaf.args[0], order, _zeros(formula), self.deadline)
            for trees in self.trees
            for order in self.orders
            for leaf in trees[order].atoms(piece)
        }

    def run(self) -> Stabilised:
        sampler, hints = self.sampler, self.charts[0].hints
        first = [sampler.edges(), sampler.spread(300 * sampler.breadth), self._landmarks(())]
        evidence = self._gathered(concatenated(first))
        evidence.require_reference(self.orders)
        forms, verdicts = [slow for _ in self.orders], [False for _ in self.orders]
        for attempt in range(_ROUNDS + _WARY_ROUNDS):
            wary = attempt >= _ROUNDS or (attempt > 0 and thread_time() > self.deadline)
            for order in np.flatnonzero(np.logical_not(verdicts)).tolist():
                forms[order] = self._form(order, evidence, wary)
            # Forms that were mended to fit some points must stand up to more fresh ones.
            for _ in range(3 if attempt else 1):
                evidence = Evidence.pooled([evidence, self._gathered(self._fresh(forms))])
                if not all(verdicts := self._passes(forms, evidence)):
                    break
            if all(verdicts) or thread_time() > self.deadline + _LAST_SECONDS:
                break
        checked = tuple(form if good else slow for form, good in zip(forms, verdicts, strict=True))
        return Stabilised(self.formula, checked, hints, evidence)

    def _fresh(self, forms: Sequence[Expr]) -> Points:
        spread = self.sampler.spread(200 * self.sampler.breadth)
        return concatenated(
            [self._landmarks(forms), self.sampler.suspects(compiled(forms)), spread]
        )

    def _passes(self, forms: Sequence[Expr], evidence: Evidence) -> list[bool]:
        values = np.array(compiled(forms)(evidence.points))
        low, high = (bound[: len(forms)] for bound in evidence.bounds(_CHECKED_SHARE))
        deferred = np.array([[form.has(slow)] for form in forms]) & np.isnan(values)
        return list(((low <= values) & (values <= high) | deferred).all(axis=1))

    def _gathered(self, points: Points) -> Evidence:
        at_seam, moves = np.zeros(len(points[z]), dtype=bool), self.formula.labels == REAL
        step = 4 * MOVE * np.abs(points[z]) + 4 * MOVE * moves * np.abs(points[y]) + 5e-324
        with np.errstate(all="ignore"):
            sides = [{**points, z: points[z] + k * step} for k in (-1, 0, 1)]
        for left, middle, right in zip(*map(compiled(self.seams), sides), strict=True):
            at_seam |= (left != middle) | (middle != right)
        return Evidence.gathered(self.formula.expression, self.formula, points, at_seam)

    def _landmarks(self, forms: Sequence[Expr]) -> Points:
        """Seams and the zeros of sums in the formula; later, the code's roots and overflows."""
        if forms:
            conditions = [seam for form in forms for seam in seams(form)]
            program = compiled([*forms, *dict.fromkeys(conditions)])
        else:
            program = compiled([S.Zero, *self.seams, *self._sums()])

        def signals(points: Points) -> list[Array]:
            return [np.sign(1.0 * values) * (1 + np.isinf(values)) for values in program(points)]

        return self.sampler.landmarks(signals)

    def _sums(self) -> list[Expr]:
        found = (
            _placed(as_written(part), chart)
            for chart, trees in zip(self.charts, self.trees, strict=True)
            for leaf in preorder_traversal(trees[0])
            if leaf.func is piece
            for part in preorder_traversal(leaf)
            if part.is_Add and part.has(X)
        )
        return list(dict.fromkeys(found))

    def _form(self, order: int, evidence: Evidence, wary: bool) -> Expr:
        forms, bounds = [], np.array([evidence.bounds(share) for share in _SHARES])[:, :, order]
        for chart, trees in zip(self.charts, self.trees, strict=True):
            sign = chart.slope ** (order % 2)
            x, signs, inside = compiled([chart.variable, sign, chart.condition])(evidence.points)
            points = {**evidence.points, X: x}
            leaves = Leaves(self.pools, order, wary, points, np.sort(signs * bounds, axis=1))
            forms.append(opened(sign * bracketed(leaves.filled(trees[order], inside != 0))))
        if len(forms) > 1:  # one for each label, and both in z itself
            forms = [joined(self.charts[0].condition, forms[0], forms[1], leaves.judge)]
        return _placed(forms[0], chart)


def _placed(form: Expr, chart: Chart) -> Expr:
    """A form in the chart's variable, as one in z and y."""
    return form.xreplace({absolute(X): chart.size, SIZE: chart.size, X: chart.variable})


def _zeros(formula: Formula) -> Zeros:
    """Where a factor such as y or 1 − y is likely to be 0."""
    domains = {y: formula.labels, **formula.ranges}
    return tuple((name, k) for name in domains for k in (S.Zero, S.One) if k in domains[name])


def _notable(conditions: list[Expr]) -> dict[Symbol, list[float]]:
    """The numbers with which a label or a parameter is compared, and one on each side."""
    notable: dict[Symbol, list[float]] = {}
    for left, right in (condition.args for condition in conditions):
        slope, name = left.as_coeff_Mul()
        if name.is_Symbol and name != z and right.is_number:
            at = float(right / slope)
            step = (abs(at) or 1) / 8
            notable.setdefault(name, []).extend([at, at + step, at - step])
    return notable
