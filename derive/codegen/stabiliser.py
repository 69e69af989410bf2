"""Accurate forms for ℓ, ℓ′ and ℓ″: choose them on some points, check them on fresh ones, repeat.

Forms are chosen to use at most half of the error that is allowed. All this is testing, not proof.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from time import thread_time

import numpy as np
from sympy import Expr, S, Symbol, preorder_traversal

from derive.balls.contract import MOVE, Array
from derive.codegen.arranging import Zeros
from derive.codegen.charts import Chart, charts
from derive.codegen.evidence import Evidence
from derive.codegen.forms import SIZE, X, as_written, bracketed, choice, opened, parts, slow, up_to
from derive.codegen.merging import Mask, joined
from derive.codegen.pieces import cut, piece, seams
from derive.codegen.printer import compiled
from derive.codegen.sampling import Points, Sampler, concatenated
from derive.codegen.search import Pool, Search, judged
from derive.formula.definition import Formula
from derive.formula.domains import REAL
from derive.formula.language import absolute, y, z

_ROUNDS, _WARY_ROUNDS = 6, 3
_SECONDS, _LAST_SECONDS = 8.0, 2.0  # of CPU: to look for forms, and then to settle on some
_SHARES = (0.5, 0.75)  # of the allowed error: the second only where the first leaves points slow
_CHECKED_SHARE = 0.8
_MODEST = S(5)


@dataclass(frozen=True)
class Stabilised:
    """Forms in z, y and the free parameters, and the points at which they were checked."""

    formula: Formula
    forms: tuple[Expr, ...]
    hints: Mapping[Expr, str]  # names for parts of them
    evidence: Evidence


def stabilise(formula: Formula, orders: int = 3) -> Stabilised:
    """Forms for the first `orders` of ℓ, ℓ′, ℓ″. Where no fast one holds, they are `slow`."""
    wide = {name: span for name, span in formula.ranges.items() if span.low < _MODEST < span.high}
    found = _Stabiliser(formula, orders, _SECONDS).run()
    if not (wide and any(form.has(slow) for form in found.forms)):
        return found
    # A huge exponent is beyond floats. That is no reason to be slow for the usual ones.
    modest = {name: replace(span, high=_MODEST, high_closed=True) for name, span in wide.items()}
    narrow = _Stabiliser(
        replace(formula, ranges={**formula.ranges, **modest}), orders, seconds
    ).run()
    forms = (
        reduce(lambda inner, name: choice(up_to(name, _MODEST), inner, slow), wide, fast)
        if form.has(slow) and not fast.has(slow)
        else form
        for form, fast in zip(found.forms, narrow.forms, strict=True)
    )
    return replace(found, forms=tuple(forms))


class _Stabiliser:
    def __init__(self, formula: Formula, orders: int, seconds: float) -> None:
        self.formula, self.orders = formula, range(orders)
        self.charts = charts(formula.expression, formula.region)
        region = {**formula.region, X: formula.scores}
        self.trees = [[cut(c.function, region, k == 0) for k in (0, 1, 1)] for c in self.charts]
        self.seams = [
            _placed(seam, chart)
            for chart, trees in zip(self.charts, self.trees, strict=True)
            for seam in seams(trees[0])
        ]
        shifts = opened(self.charts[0].variable) == z - y or not formula.expression.has(y)
        self.sampler = Sampler(
            formula.region, _notable(self.seams), shifts and formula.labels == REAL
        )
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
        at_seam = np.zeros(len(points[z]), dtype=bool)
        with np.errstate(all="ignore"):
            step = (
                4 * MOVE * (np.abs(points[z]) + np.abs(points[y]) * (self.formula.labels == REAL))
            )
            sides = [{**points, z: points[z] + k * (step + 5e-324)} for k in (-1, 0, 1)]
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
        forms = []
        for chart, trees in zip(self.charts, self.trees, strict=True):
            condition = S.One if chart.condition is None else chart.condition
            x, slope, inside = compiled([chart.variable, chart.slope**order, condition])(
                evidence.points
            )
            bounds = [slope * np.array(evidence.bounds(share))[:, order] for share in _SHARES]
            leaves = _Leaves(
                self.pools, order, wary, {**evidence.points, X: x}, np.sort(bounds, axis=1)
            )
            form = leaves.filled(trees[order], inside != 0)
            forms.append(chart.slope ** (order % 2) * bracketed(form) if chart.slope != 1 else form)
        if len(forms) > 1:
            return _placed(
                joined(self.charts[0].condition, forms[0], forms[1], leaves.judge), chart
            )
        return _placed(forms[0], chart)


@dataclass(frozen=True)
class _Leaves:
    """Puts a form at each leaf of a tree, for one derivative in one chart."""

    pools: dict[tuple[Expr, int], Pool]
    order: int
    wary: bool  # whether this derivative has failed too often to be trusted to thresholds
    points: Points
    bounds: Array  # for each share, the least and the greatest result

    def filled(self, tree: Expr, inside: Mask) -> Expr:
        if tree.func is piece:
            return self._leaf(tree.args[0], inside)
        condition, first, second = tree.args
        (holds,) = compiled([condition])(self.points)
        cases = self.filled(first, inside & holds), self.filled(second, inside & ~holds)
        return joined(condition, *cases, judge=lambda form: self.judge(form) & inside)

    def judge(self, form: Expr) -> Mask:
        return judged([form], self.points, *self.bounds[-1])[0]

    def _leaf(self, function: Expr, inside: Mask) -> Expr:
        pool, below = self.pools[function, self.order], self.pools.get((function, 0))
        if not inside.any():
            return next(iter(pool.forms))
        leads = below.guides[:4] if below and self.order else []
        shared = parts(below.chosen) if below and self.order == 1 else frozenset()
        points = {name: values[inside] for name, values in self.points.items()}
        for low, high in self.bounds:
            search = Search(pool, points, low[inside], high[inside])
            if not (pool.hopeless or self.wary):
                pool.chosen = search.best(leads, shared)
                if not pool.chosen.has(slow):
                    return pool.chosen
        # With one variable a slow interval is safe. With more, samples cannot trace its outline.
        pool.hopeless = self.wary or pool.expression.free_symbols != {X}
        return search.careful() if pool.hopeless else pool.chosen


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
            notable.setdefault(name, []).extend(
                [at, at + (abs(at) or 1) / 8, at - (abs(at) or 1) / 8]
            )
    return notable
