"""Rules that prove or refute a relation."""

from collections import deque

from sympy import Add, Expr, S, Symbol

from derive.balls.evaluation import PRECISIONS, ball, precision
from derive.formula.domains import REAL, Domain
from derive.proof.arithmetic.boxes import Box, halves, keeps_sign
from derive.proof.arithmetic.expansions import FAR, Expansion, along, limit, towards
from derive.proof.arithmetic.field import Field
from derive.proof.arithmetic.regions import covers, exact_sign, holds_point, only
from derive.proof.arithmetic.signs import NEGATIVE, POSITIVE, SIGNS, ZERO, product, total
from derive.proof.arithmetic.spans import Span, span
from derive.proof.checker.premises import (
    applies,
    calculate,
    claim_of,
    data_of,
    difference,
    has_signs,
    leading,
    same,
)
from derive.proof.checker.rules import Rule, demand
from derive.proof.claims import Counterexample
from derive.proof.steps import Relation, Step

_WRONG_SIGN = "The sign that follows is not the sign that is claimed."


def algebra(step: Step) -> None:
    """The sign of a product is the product of the signs of its factors."""
    claim = claim_of(step, Relation)

    def work(field: Field) -> None:
        field.require(field.read(claim.left) - field.read(claim.right), SIGNS[claim.op])

    calculate(step, claim.region, work)


def ranges(step: Step) -> None:
    """Interval arithmetic encloses every value."""
    claim = claim_of(step, Relation)
    demand(span(difference(claim), claim.region).signs <= SIGNS[claim.op], _WRONG_SIGN)


def terms(step: Step) -> None:
    """Terms of one sign add up to a sum of that sign."""
    claim, (count,) = claim_of(step, Relation), data_of(step, 1)
    addends, signs = leading(step, *[Relation] * count), ZERO
    for addend in addends:
        applies(addend, claim.region)
        signs = total(signs, SIGNS[addend.op])
    same(step, difference(claim), Add(*map(difference, addends)), claim.region)
    demand(signs <= SIGNS[claim.op], _WRONG_SIGN)


def monotone(step: Step) -> None:
    """From its limit at one end, a function moves the way that its derivative points."""
    claim, (x, side) = claim_of(step, Relation), data_of(step, 2)
    slope, start = leading(step, Relation, Relation)
    _is_derivative(step, slope, x, 1)
    closed = _is_end_value(step, start, x, side)
    change = product(SIGNS[slope.op], frozenset({side, 0} if closed else {side}))
    demand(total(SIGNS[start.op], change) <= SIGNS[claim.op], _WRONG_SIGN)


def ends(step: Step) -> None:
    """On a bounded interval, a concave function lies above the lower of its two ends."""
    claim, (x,) = claim_of(step, Relation), data_of(step, 1)
    bend, low, high = leading(step, Relation, Relation, Relation)
    domain, wanted = claim.region.get(x, REAL), SIGNS[claim.op]
    demand(domain.low.is_finite and domain.high.is_finite, "The interval is not bounded.")
    _is_derivative(step, bend, x, 2)
    _is_end_value(step, low, x, 1)
    _is_end_value(step, high, x, -1)
    # The function is a weighted mean of its ends, plus something of the sign opposite to its bend.
    between = total(SIGNS[low.op], SIGNS[high.op]) | SIGNS[low.op] | SIGNS[high.op]
    demand(total(between, product(SIGNS[bend.op], NEGATIVE) | ZERO) <= wanted, _WRONG_SIGN)


def _is_derivative(step: Step, premise: Relation, x: Symbol, order: int) -> None:
    def work(field: Field) -> None:
        value = field.read(difference(step.claim))
        for _ in range(order):
            value = field.derivative(value, x)
        demand(not value - field.read(difference(premise)), "That is not the derivative.")

    applies(premise, step.claim.region)
    calculate(step, step.claim.region, work)


def _is_end_value(step: Step, premise: Relation, x: Symbol, side: int) -> bool:
    """The premise is about the low (1) or high (−1) end of x. Is that end in the region?"""
    region, domain = step.claim.region, step.claim.region.get(x, REAL)
    demand(side in (-1, 1), "An interval has two sides.")
    end, closed = (domain.low, domain.low_closed) if side > 0 else (domain.high, domain.high_closed)

    def work(field: Field) -> None:
        value = limit(difference(step.claim), {x: towards(end, side)}, field)
        demand(not field.read(value - difference(premise)), "That is not the value at the end.")

    applies(premise, region)
    calculate(step, region, work)
    return closed


def leading_term(step: Step) -> None:
    """Where a bound on all else is smaller than the leading term, that term gives the sign."""
    claim, (x, end, side, start) = claim_of(step, Relation), data_of(step, 4)
    demand(side in (-1, 1) and start.is_Rational, "The neighbourhood is not well formed.")
    domain, path = claim.region.get(x, REAL), towards(end, side)
    edge, closed = path.xreplace({FAR: start}), bool(end.is_finite)
    near = Domain(end, edge, closed, True) if side > 0 else Domain(edge, end, True, closed)
    demand(covers([near], domain), "The region reaches past the neighbourhood.")
    if closed and covers([domain], only(end)):
        has_signs(step, difference(claim), SIGNS[claim.op], {**claim.region, x: only(end)})

    def question(expansion: Expansion) -> None:
        demand(expansion.sign(difference(claim)) in SIGNS[claim.op], _WRONG_SIGN)
        demand(expansion.holds_from(start), "The leading term does not yet outweigh the rest.")

    calculate(step, claim.region, lambda field: along({x: path}, field, question))


def bisection(step: Step) -> None:
    """Taylor's theorem, in ball arithmetic, gives the sign on each of the boxes in a cover."""
    claim, (variables, cuts, bits) = claim_of(step, Relation), data_of(step, 3)
    signs, expression = SIGNS[claim.op] - ZERO, difference(claim)
    demand(signs in (NEGATIVE, POSITIVE) and bits <= PRECISIONS[-1], _WRONG_SIGN)
    demand(expression.free_symbols <= set(variables), "A variable is left out.")
    with precision(bits):
        boxes: deque[Box] = deque([{x: Span.of(claim.region.get(x, REAL)) for x in variables}])
        for cut in cuts:  # breadth first: None accepts a box, and (x, value) divides it
            demand(boxes, "There are more cuts than boxes.")
            box = boxes.popleft()
            if cut is None:
                demand(keeps_sign(expression, box, min(signs)), "A box does not have the sign.")
            else:
                boxes.extend(halves(box, cut[0], ball(cut[1]).mid()))
    demand(not boxes, "A box is left over.")


def evaluation(step: Step) -> None:
    """One exact point at which a relation fails refutes it."""
    claim = claim_of(step, Counterexample)
    relation = claim.relation
    gap: Expr = Add(relation.left, S.NegativeOne * relation.right, evaluate=False)
    demand(gap.free_symbols <= claim.point.keys(), "A variable has no value.")
    demand(holds_point(relation.region, claim.point), "The point is outside the region.")
    demand(exact_sign(gap, claim.point) not in SIGNS[relation.op], "The relation holds there.")


RULES: dict[str, Rule] = {
    "algebra": algebra,
    "ranges": ranges,
    "terms": terms,
    "monotone": monotone,
    "ends": ends,
    "leading term": leading_term,
    "bisection": bisection,
    "evaluation": evaluation,
}
