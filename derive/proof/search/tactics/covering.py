"""Proves an inequality along a line, stretch by stretch between the places where it is tight."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, product

from sympy import Expr, S, Symbol, exp, log, sqrt

from derive.formula.domains import REAL, Domain
from derive.proof.arithmetic.intervals import BITS
from derive.proof.arithmetic.ordering import ball_sign
from derive.proof.arithmetic.regions import Point, closed_ends, ends_of
from derive.proof.arithmetic.signs import SIGNS, ZERO, Undecided
from derive.proof.checker.covers import Boxes, Neighbourhood
from derive.proof.search.bisection import Stuck, between, bisect, neighbourhood
from derive.proof.search.context import Search
from derive.proof.search.samples import contains, in_order, moving, names_in, nearby, samples
from derive.proof.search.zeros import constant_zeros
from derive.proof.steps import Relation, Step
from derive.proof.wording import text


def by_covering(search: Search, claim: Relation) -> Step | None:
    """At most one variable may be unbounded, and the line runs along that one."""
    names = names_in(claim.difference)
    domains = {x: claim.region.get(x, REAL) for x in names}
    unbounded = [x for x, d in domains.items() if d.low.is_infinite or d.high.is_infinite]
    candidates = unbounded or moving(claim.difference, claim.region)
    if len(unbounded) > 1 or not candidates or claim.op in ("=", "!="):
        return None
    return _cover(search, claim, candidates[0])


def _cover(search: Search, claim: Relation, x: Symbol) -> Step | None:
    if _touches_on_an_edge(search, claim, x):
        return None
    touches = _touches(claim, x, _likely_touches(search, claim, x))
    for _ in range(3):
        stretches = list(_stretches(search, claim, x, touches))
        if not isinstance(last := stretches[-1], Stuck):
            return _covered(search, claim, x, stretches) if last else None
        if not (more := _touches(claim, x, _recognised(last.point[x]))[:1]):
            break
        touches += more
    return None


def _covered(
    search: Search, claim: Relation, x: Symbol, stretches: Sequence[object]
) -> Step | None:
    """Bisection has just done what the checker will, so only the neighbourhoods are tried on it."""
    nears = [stretch for stretch in stretches if isinstance(stretch, Neighbourhood)]
    facts: list[Step] = []
    for near in nears:
        part = replace(claim, region={**claim.region, x: near.domain})
        if not (step := search.conclude(part, "cover", facts, (x, (near,)), "")):
            return None
        facts = list(step.premises)
    boxes = sum(stretch.cuts.count(None) for stretch in stretches if isinstance(stretch, Boxes))
    note = f"ball arithmetic shows it on {boxes} box{'es' * (boxes > 1)}."
    if nears:
        ends = ", ".join(text([end]) for end in dict.fromkeys(near.end.place for near in nears))
        note = text(
            ["near ", x, f" = {ends} the leading term outweighs the rest; elsewhere {note}"]
        )
    return Step(claim, "cover", tuple(facts), (x, tuple(stretches)), note[0].upper() + note[1:])


def _stretches(
    search: Search, claim: Relation, x: Symbol, touches: list[Expr]
) -> Iterator[Neighbourhood | Boxes | Stuck | None]:
    """From left to right. They break off at the first that fails."""
    expression, [sign] = claim.difference, SIGNS[claim.op] - ZERO
    domain = claim.region.get(x, REAL)
    for low, high in pairwise([domain.low, *in_order(touches), domain.high]):
        closed = low != domain.low or domain.low_closed, high != domain.high or domain.high_closed
        region = {**claim.region, x: Domain(low, high, *closed)}
        ends = [neighbourhood(search, expression, x, region, end) for end in ends_of(region[x])]
        if any(found != sign for found, _ in ends):
            yield None
            return
        first, last = (near for _, near in ends)
        boxes = bisect(search, expression, sign, x, {**region, x: between(region[x], first, last)})
        if isinstance(boxes, Stuck):
            yield boxes
            return
        yield from filter(None, (first, boxes, last))


def _likely_touches(search: Search, claim: Relation, x: Symbol) -> Iterator[Expr]:
    yield from (*samples(claim.region.get(x, REAL))[:7], *search.landmarks)
    with suppress(Undecided):
        slope = search.derivative(claim.difference, x, claim.region)
        yield from constant_zeros(search, slope, x, claim.region)


def _recognised(place: Expr) -> Iterator[Expr]:
    """Simple closed forms that agree with `place` to many digits."""
    forms = [(place, S), (place**2, lambda square: sqrt(square) * (1 if place > 0 else -1))]
    forms += [(exp(place), log)] if abs(place) < 20 else []
    forms += [(log(place), exp)] if place > 0 else []
    for value, inverse in forms:
        if guess := nearby(value).limit_denominator(10**6):
            yield inverse(guess)


def _touches(claim: Relation, x: Symbol, places: Iterable[Expr]) -> list[Expr]:
    """Those of the places, inside the interval, at which the two sides seem to be equal."""
    if 0 not in SIGNS[claim.op] or claim.difference.free_symbols != {x}:
        return []
    return [place for place in dict.fromkeys(places) if _seems_equal(claim, x, {x: place})]


def _touches_on_an_edge(search: Search, claim: Relation, x: Symbol) -> bool:
    """With another variable at an end, boxes would spend all the time closing in on that zero."""
    others = [v for v in names_in(claim.difference) if v != x]
    ends = (closed_ends(claim.region.get(v, REAL)) for v in others)
    points = product(dict.fromkeys(search.landmarks), *ends) if others else ()
    return any(_seems_equal(claim, x, dict(zip([x, *others], at, strict=True))) for at in points)


def _seems_equal(claim: Relation, x: Symbol, point: Point) -> bool:
    if not contains(claim.region.get(x, REAL).interior, point[x]):
        return False
    return not any(ball_sign(claim.difference, point, bits) for bits in (BITS, 32 * BITS))
