"""Accurate forms for ℓ, ℓ′ and ℓ″: choose them on some points, check them on fresh ones, repeat."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sympy import Expr, S

from derive.codegen.candidates.self_checking import TOLERANCES
from derive.codegen.checking.checker import Checker
from derive.codegen.checking.evidence import Evidence
from derive.codegen.checking.sampling import LABEL_DECADES
from derive.codegen.choosing.budget import Budget
from derive.codegen.choosing.chooser import Chooser
from derive.codegen.choosing.targets import Targets
from derive.codegen.forms.nodes import below, choice, same, slow, slow_if
from derive.codegen.splitting.outline import Outline
from derive.formula.definition import Formula
from derive.formula.domains import Domain
from derive.formula.language import absolute, y

_WORK = 24_000  # a few seconds' worth
_POINT_WORK = 0.03  # of the reference at one point, for each operation of the formula
_ROUNDS = 6
_SHARES = (0.5, 0.75)  # of the allowed error: the second only where the first leaves points slow
_USUAL_PARAMETER, _USUAL_DECADES = S(5), 12


@dataclass(frozen=True)
class Stabilised:
    """Forms in z, y and the free parameters, and the points at which they were checked."""

    formula: Formula
    forms: tuple[Expr, ...]
    hints: Mapping[Expr, str]  # names for parts of them
    evidence: Evidence

    @property
    def has_slow_path(self) -> bool:
        return any(form.has(slow) for form in self.forms)


def stabilise(formula: Formula, orders: int = 3) -> Stabilised:
    """Forms for the first `orders` of ℓ, ℓ′, ℓ″. Where no fast one holds, they are `slow`."""
    outline, budget = Outline(formula), Budget(_WORK)
    found = _searched(outline, orders, LABEL_DECADES, budget)
    wide_labels = formula.labels.points is None and not outline.residual_only
    wide_parameters = any(span.points is None for span in formula.ranges.values())
    # A formula that is too long for the budget is just as long for usual values.
    if found.has_slow_path and (wide_labels or wide_parameters) and not budget.is_spent:
        return _fast_for_usual_values(found, wide_labels)
    return found


def _searched(outline: Outline, orders: int, label_decades: int, budget: Budget) -> Stabilised:
    formula = outline.formula
    chooser, checker = Chooser(outline, orders, budget), Checker(outline, label_decades)
    checker.evidence.require_reference(orders)
    forms, passed = [slow] * orders, [False] * orders
    for attempt, tolerance in enumerate(_rounds(budget)):
        known = len(checker.evidence)
        for order in (k for k in range(orders) if not passed[k]):
            if tolerance:
                chooser.distrust_thresholds(order, tolerance)
            forms[order] = chooser.choose(order, _targets(checker.evidence, order))
        # Forms that were mended to fit some points must stand up to more fresh ones.
        for _ in range(3 if attempt else 1):
            if not all(passed := checker.check(forms)):
                break
        if all(passed):
            break
        budget.pay_for([formula.expression], _POINT_WORK * (len(checker.evidence) - known))
    checked = tuple(form if good else slow for form, good in zip(forms, passed, strict=True))
    return Stabilised(formula, checked, outline.reductions[0].hints, checker.evidence)


def _rounds(budget: Budget) -> Iterator[int | None]:
    """None for each round with thresholds, then a tolerance for each with self-checking forms."""
    for _ in range(_ROUNDS):
        yield None
        if budget.is_spent:
            break
    yield from TOLERANCES


def _targets(evidence: Evidence, order: int) -> list[Targets]:
    bounds = map(evidence.bounds, _SHARES)
    return [Targets(evidence.points, low[order], high[order]) for low, high in bounds]


def _fast_for_usual_values(found: Stabilised, wide_labels: bool) -> Stabilised:
    """A huge exponent or label may be beyond floats, but usual ones need not be slow for that."""
    ranges = found.formula.ranges
    capped = {
        name: replace(span, high=_USUAL_PARAMETER, high_closed=True)
        for name, span in ranges.items()
        if span.low < _USUAL_PARAMETER < span.high
    }
    narrowed = Outline(replace(found.formula, ranges={**ranges, **capped}))
    usual = _searched(narrowed, len(found.forms), _USUAL_DECADES, Budget(_WORK))

    def guarded(fast: Expr) -> Expr:
        form = _slow_for_extreme_labels(fast, found.formula.labels) if wide_labels else fast
        return slow_if((below(_USUAL_PARAMETER, name) for name in capped), form)

    forms = (
        guarded(fast) if form.has(slow) and not fast.has(slow) else form
        for form, fast in zip(found.forms, usual.forms, strict=True)
    )
    return replace(found, forms=tuple(forms))


def _slow_for_extreme_labels(fast: Expr, labels: Domain) -> Expr:
    size, limit = absolute(y), S(10) ** _USUAL_DECADES
    tiny = choice(same(y, 0), fast, slow) if S.Zero in labels else slow
    huge = [below(limit, size)] if max(-labels.low, labels.high) > limit else []
    return slow_if(huge, choice(below(size, 1 / limit), tiny, fast))
