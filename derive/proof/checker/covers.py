"""The rule that proves an inequality along a whole line, tails and all."""

from collections import deque
from dataclasses import dataclass

from sympy import Expr, Symbol

from derive.balls.evaluation import PRECISIONS, ball, precision
from derive.formula.domains import REAL, Domain, Region
from derive.proof.arithmetic.boxes import Box, halves, keeps_sign
from derive.proof.arithmetic.expansions import FAR, Expansion, along, towards
from derive.proof.arithmetic.regions import covers, only
from derive.proof.arithmetic.signs import NEGATIVE, POSITIVE, SIGNS, ZERO
from derive.proof.arithmetic.spans import Span
from derive.proof.checker.premises import calculate, claim_of, data_of, difference, has_signs
from derive.proof.checker.rules import Rule, demand
from derive.proof.steps import Relation, Step


@dataclass(frozen=True)
class Neighbourhood:
    """Above (side 1) or below (−1) `end`, within 1/start of it; at infinity, past `start`."""

    end: Expr
    side: int
    start: Expr
    with_end: bool = False

    @property
    def edge(self) -> Expr:
        return towards(self.end, self.side).xreplace({FAR: self.start})

    @property
    def domain(self) -> Domain:
        if self.side > 0:
            return Domain(self.end, self.edge, self.with_end, True)
        return Domain(self.edge, self.end, True, self.with_end)


@dataclass(frozen=True)
class Boxes:
    """A bounded stretch, cut up breadth first: None accepts a box, and (x, value) divides it."""

    domain: Domain
    cuts: tuple[tuple[Symbol, Expr] | None, ...]
    bits: int


def cover(step: Step) -> None:
    """A leading term gives the sign where it outweighs the rest; Taylor's theorem, on a box."""
    claim, (x, stretches) = claim_of(step, Relation), data_of(step, 2)
    domains = [stretch.domain for stretch in stretches]
    demand(covers(domains, claim.region.get(x, REAL)), "The stretches leave out a point.")
    for stretch in stretches:
        region = {**claim.region, x: stretch.domain}
        if isinstance(stretch, Boxes):
            _check_boxes(claim, x, region, stretch)
        else:
            _check_neighbourhood(step, x, region, stretch)


def _check_neighbourhood(step: Step, x: Symbol, region: Region, near: Neighbourhood) -> None:
    demand(near.side in (-1, 1) and near.start.is_Rational, "That is no neighbourhood.")
    demand(near.end.is_finite or near.end * near.side < 0, "Nothing lies beyond infinity.")
    expression, signs = difference(step.claim), SIGNS[step.claim.op]
    if near.with_end:
        has_signs(step, expression, signs, {**region, x: only(near.end)})

    def question(expansion: Expansion) -> None:
        demand(expansion.sign(expression) in signs, "The leading term has the wrong sign.")
        demand(expansion.holds_from(near.start), "The leading term does not outweigh the rest.")

    path = {x: towards(near.end, near.side)}
    calculate(step, region, lambda field: along(path, field, question))


def _check_boxes(claim: Relation, x: Symbol, region: Region, stretch: Boxes) -> None:
    signs, expression = SIGNS[claim.op] - ZERO, difference(claim)
    demand(signs in (NEGATIVE, POSITIVE), "Boxes can only show which side is larger.")
    demand(2 <= stretch.bits <= PRECISIONS[-1], "That is no precision.")
    with precision(stretch.bits):
        boxes = deque([first_box(expression, x, region)])
        for cut in stretch.cuts:
            demand(boxes, "There are more cuts than boxes.")
            box = boxes.popleft()
            if cut is None:
                demand(keeps_sign(expression, box, min(signs)), "A box does not have the sign.")
            else:
                boxes.extend(halves(box, cut[0], ball(cut[1]).mid()))
    demand(not boxes, "A box is left over.")


def first_box(expression: Expr, x: Symbol, region: Region) -> Box:
    others = sorted(expression.free_symbols - {x}, key=str)
    return {v: Span.of(region.get(v, REAL)) for v in (x, *others)}


RULES: dict[str, Rule] = {"cover": cover}
