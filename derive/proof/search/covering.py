"""Signs along a line: leading terms at the ends and at zeros, and bisection in between."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cmp_to_key
from itertools import pairwise

from flint import arb
from sympy import Expr, Rational, S, Symbol, exp, log, sqrt

from derive.balls.evaluation import enclose, precision
from derive.formula.domains import REAL, Domain, Region
from derive.proof.arithmetic.boxes import Box, halves, keeps_sign
from derive.proof.arithmetic.expansions import FAR, Expansion, along, towards
from derive.proof.arithmetic.regions import Point, ball_sign, order
from derive.proof.arithmetic.signs import SIGNS, ZERO, Undecided
from derive.proof.arithmetic.spans import BITS, Span
from derive.proof.checker.premises import difference
from derive.proof.search.context import Search
from derive.proof.search.samples import contains, fraction, names_in, nearby, samples
from derive.proof.search.zeros import constant_zeros
from derive.proof.steps import Relation, Step
from derive.proof.wording import text

MOST_BOXES = 6000
_FINEST = 70  # halvings of a variable, after which bisection is taken to have met a zero


@dataclass(frozen=True)
class Tail:
    """From x = `edge` to the end, the expression has the `sign` of its leading `term`."""

    sign: int
    start: Expr
    edge: Expr
    term: Expr


@dataclass(frozen=True)
class Stuck:
    """Bisection met a point where the sign is wrong, or one that it cannot get past."""

    point: Point


def tail(
    search: Search, expression: Expr, x: Symbol, region: Region, stretch: Domain, side: int
) -> Tail | None:
    """At the low (1) or high (−1) end of `stretch`, reaching less than halfway along it."""
    end, other = (stretch.low, stretch.high)[::side]
    path = towards(end, side)
    if other.is_infinite:
        least = S.One
    else:
        least = abs(nearby(other)) + 2 if end.is_infinite else 3 / abs(nearby(other - end))

    def question(expansion: Expansion) -> Tail | None:
        sign = expansion.sign(expression)
        for doublings in (*range(16), *range(16, 400, 8)):
            if (start := S(2**doublings)) >= least and expansion.holds_from(start):
                far = -side * x if end.is_infinite else side / (x - end)
                term = expansion.leading_term(expression, far)
                return Tail(sign, start, path.xreplace({FAR: start}), term)
            search.tick()
        return None

    with suppress(Undecided):
        return search.compute(lambda field: along({x: path}, field, question), region)
    return None


def bisect(
    search: Search, expression: Expr, sign: int, region: Region, names: list[Symbol]
) -> tuple[object, ...] | Stuck:
    """The data of a proof by bisection. Breadth first, so that no dip is missed for a zero."""
    bits, cuts = _bits_for(expression, names, region), []
    with precision(bits):
        boxes: deque[tuple[Box, int]] = deque([({x: Span.of(region[x]) for x in names}, 0)])
    while boxes:
        search.tick()
        box, depth = boxes.popleft()
        with precision(bits):
            if keeps_sign(expression, box, sign):
                cuts.append(None)
                continue
            centre = {x: _place_to_cut(side) for x, side in box.items()}
            wrong = sign * enclose(expression, centre) <= 0
            if wrong or depth > _FINEST * len(names) or len(cuts) > MOST_BOXES:
                return Stuck({x: Rational(fraction(value)) for x, value in centre.items()})
            x = names[depth % len(names)]
            cuts.append((x, Rational(fraction(centre[x]))))
            boxes.extend((half, depth + 1) for half in halves(box, x, centre[x]))
    return tuple(names), tuple(cuts), bits


def _bits_for(expression: Expr, names: list[Symbol], region: Region) -> int:
    """Enough to tell the sign at the corners, where terms cancel most."""
    corners = [{x: (region[x].low, region[x].high)[side] for x in names} for side in (0, 1)]
    enough = (b for b in (64, 448, 4032) if all(ball_sign(expression, c, b) for c in corners))
    return next(enough, 64) + 64


def _place_to_cut(side: Span) -> arb:
    """The middle; or, on a long stretch, a place that halves the orders of magnitude."""
    low, high = side.low, side.high
    if high - low > 16 and low < 0 < high:
        return arb(0)
    near, far = sorted((abs(low), abs(high)))
    if high - low > 16 and far > 4 * near:
        return ((near + 1) * far).sqrt().mid().floor().mid() * (1 if high > 0 else -1)
    return ((low + high) / 2).mid()


def cover(search: Search, claim: Relation, x: Symbol) -> Step | None:
    """Prove an inequality in x, with any other variables on bounded ranges."""
    touches = _touches(search, claim, x, _likely_touches(search, claim, x))
    for _ in range(3):
        outcome = _cover(search, claim, x, touches)
        if not isinstance(outcome, Stuck):
            return outcome
        if not (more := _touches(search, claim, x, _recognised(outcome.point[x]))[:1]):
            break
        touches += more
    return None


def _likely_touches(search: Search, claim: Relation, x: Symbol) -> Iterator[Expr]:
    yield from (*search.landmarks, *samples(claim.region.get(x, REAL))[:7])
    with suppress(Undecided):
        slope = search.derivative(difference(claim), x, claim.region)
        yield from constant_zeros(search, slope, x, claim.region)


def _recognised(place: Expr) -> Iterator[Expr]:
    """Simple closed forms that agree with `place` to many digits."""
    forms = [(place, S), (place**2, lambda v: sqrt(v) * (1 if place > 0 else -1))]
    forms += [(exp(place), log)] * bool(abs(place) < 20) + [(log(place), exp)] * bool(place > 0)
    for value, inverse in forms:
        if guess := nearby(value).limit_denominator(10**6):
            yield inverse(guess)


def _touches(search: Search, claim: Relation, x: Symbol, places: Iterator[Expr]) -> list[Expr]:
    """Those of the places, inside the interval, at which the two sides seem to be equal."""
    expression, domain = difference(claim), claim.region.get(x, REAL)
    if 0 not in SIGNS[claim.op] or expression.free_symbols != {x}:
        return []
    inner = replace(domain, low_closed=False, high_closed=False)
    return [
        place
        for place in dict.fromkeys(places)
        if not ball_sign(expression, {x: place}, 2 * BITS) and contains(inner, place)
    ]


def _cover(search: Search, claim: Relation, x: Symbol, touches: list[Expr]) -> Step | Stuck | None:
    domain, steps = claim.region.get(x, REAL), []
    anchors = [domain.low, *sorted(touches, key=cmp_to_key(order)), domain.high]
    for low, high in pairwise(anchors):
        if order(low, high) == 0:
            continue
        closed = low != domain.low or domain.low_closed, high != domain.high or domain.high_closed
        outcome = _cover_stretch(search, claim, x, Domain(low, high, *closed))
        if not isinstance(outcome, list):
            return outcome
        steps += outcome
    if len(steps) == 1:
        return steps[0]
    return search.conclude(claim, "cases", steps, (x,), text(["These cover every ", x, "."]))


def _cover_stretch(
    search: Search, claim: Relation, x: Symbol, stretch: Domain
) -> list[Step] | Stuck | None:
    expression, [sign] = difference(claim), SIGNS[claim.op] - ZERO
    between, ends = stretch, {}
    for side, end in ((1, stretch.low), (-1, stretch.high)):
        if end.is_finite and _is_plain(expression, {**claim.region, x: Domain(end, end)}, sign):
            continue
        found = tail(search, expression, x, claim.region, stretch, side)
        if found is None or found.sign != sign:
            return None
        low, high = (
            {"low": found.edge, "low_closed": True},
            {"high": found.edge, "high_closed": True},
        )
        between = replace(between, **(low if side > 0 else high))
        near = replace(
            claim, region={**claim.region, x: replace(stretch, **(high if side > 0 else low))}
        )
        note = text(["The leading term as ", x, "->", end, " is ", found.term])
        data = (x, end, side, found.start)
        ends[side] = search.conclude(
            near, "leading term", [], data, f"{note}, and here it outweighs the rest."
        )
        if ends[side] is None:
            return None
    region = {**claim.region, x: between}
    outcome = bisect(
        search, expression, sign, region, list(dict.fromkeys([x, *names_in(expression)]))
    )
    if isinstance(outcome, Stuck):
        return outcome
    boxes = outcome[1].count(None)
    note = (
        f"Ball arithmetic shows it on {boxes} boxes." if boxes > 1 else "Ball arithmetic shows it."
    )
    middle = Step(replace(claim, region=region), "bisection", (), outcome, note)
    return [step for step in (ends.get(1), middle, ends.get(-1)) if step]


def _is_plain(expression: Expr, region: Region, sign: int) -> bool:
    """Whether bisection can be expected to reach this end."""
    names = names_in(expression)
    corners = ({x: (region[x].low, region[x].high)[side] for x in names} for side in (0, 1))
    return all(ball_sign(expression, corner, 2 * BITS) == sign for corner in corners)
