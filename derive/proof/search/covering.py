"""Signs along a line: leading terms at the ends and at zeros, and bisection in between."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, product

from flint import arb
from sympy import Expr, Rational, S, Symbol, exp, log, sqrt

from derive.balls.evaluation import enclose, precision
from derive.formula.domains import REAL, Domain, Region
from derive.proof.arithmetic.boxes import halves, keeps_sign
from derive.proof.arithmetic.expansions import Expansion, along, towards
from derive.proof.arithmetic.intervals import BITS, Span
from derive.proof.arithmetic.ordering import ball_sign
from derive.proof.arithmetic.regions import End, Point, closed_ends, ends_of
from derive.proof.arithmetic.signs import SIGNS, ZERO, Undecided
from derive.proof.checker.covers import Boxes, Neighbourhood, first_box
from derive.proof.search.context import Search
from derive.proof.search.samples import contains, fraction, in_order, names_in, nearby, samples
from derive.proof.search.zeros import constant_zeros
from derive.proof.steps import Relation, Step
from derive.proof.wording import text

MOST_BOXES = 6000
_FINEST = 70  # halvings of a variable, after which bisection is taken to have met a zero
_HAIR = Rational(1, 2**60)
_STARTS = [
    *map(S, (1, 2, 3, 4, 6, 8, 12, 16, 24)),
    *(S(2**k) for k in (*range(5, 16), *range(16, 400, 4))),
]


@dataclass(frozen=True)
class Stuck:
    """Bisection met a point where the sign is wrong, or one that it cannot get past."""

    point: Point


def cover(search: Search, claim: Relation, x: Symbol) -> Step | None:
    """Prove an inequality in x, with any other variables on bounded ranges."""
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


def between(stretch: Domain, first: Neighbourhood | None, last: Neighbourhood | None) -> Domain:
    low, high = first.edge if first else stretch.low, last.edge if last else stretch.high
    return Domain(low, high, True, True)


def neighbourhood(
    search: Search, expression: Expr, x: Symbol, region: Region, end: End
) -> tuple[int | None, Neighbourhood | None]:
    """The sign at one end of x, and how far it reaches if boxes cannot get there."""
    place, other = end.place, region[x].high if end.side > 0 else region[x].low
    if place.is_finite:
        here, around = ({**region, x: Domain(place - hair, place + hair)} for hair in (0, _HAIR))
        if (sign := _sign_at_corners(expression, here)) and _sign_at_corners(expression, around):
            return sign, None
    least = S.One  # the neighbourhood must reach less than halfway along
    if other.is_finite:
        least = abs(nearby(other)) + 2 if place.is_infinite else 3 / abs(nearby(other - place))

    def question(expansion: Expansion) -> tuple[int | None, Neighbourhood | None]:
        sign = expansion.sign(expression)
        for start in (start for start in _STARTS if start >= least):
            search.tick()
            if expansion.holds_from(start):
                return sign, Neighbourhood(end, start)
        return None, None

    with suppress(Undecided):
        return search.compute(lambda field: along({x: towards(end)}, field, question), region)
    return None, None


def _sign_at_corners(expression: Expr, region: Region, bits: int = 2 * BITS) -> int | None:
    names = expression.free_symbols
    ends = {x: (region[x].low, region[x].high) for x in names}
    signs = {ball_sign(expression, {x: ends[x][side] for x in names}, bits) for side in (0, 1)}
    return signs.pop() if len(signs) == 1 else None


def bisect(search: Search, expression: Expr, sign: int, x: Symbol, region: Region) -> Boxes | Stuck:
    """Breadth first, so that no dip is missed for the sake of a zero."""
    # Terms cancel most at the corners, so they say how many bits are needed.
    bits = 64 + next((b for b in (64, 448, 4032) if _sign_at_corners(expression, region, b)), 64)
    cuts: list[tuple[Symbol, Expr] | None] = []
    with precision(bits):
        boxes = deque([(first_box(expression, x, region), 0)])
    while boxes:
        search.tick()
        box, depth = boxes.popleft()
        with precision(bits):
            if keeps_sign(expression, box, sign):
                cuts.append(None)
                continue
            centre = {v: _place_to_cut(side) for v, side in box.items()}
            wide = [v for v in box if not region.get(v, REAL).points] or [x]
            wrong = sign * enclose(expression, centre) <= 0
            if wrong or depth > _FINEST * len(wide) or len(cuts) > MOST_BOXES:
                return Stuck({v: Rational(fraction(value)) for v, value in centre.items()})
            v = wide[depth % len(wide)]
            cuts.append((v, Rational(fraction(centre[v]))))
            boxes.extend((half, depth + 1) for half in halves(box, v, centre[v]))
    return Boxes(region[x], tuple(cuts), bits)


def _place_to_cut(side: Span) -> arb:
    """The middle; or, on a long stretch, a place that halves the orders of magnitude."""
    low, high = side.low, side.high
    if high - low > 16 and low < 0 < high:
        return arb(0)
    near, far = sorted((abs(low), abs(high)))
    if high - low > 16 and far > 4 * near:
        return ((near + 1) * far).sqrt().mid().floor().mid() * (1 if high > 0 else -1)
    return ((low + high) / 2).mid()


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
