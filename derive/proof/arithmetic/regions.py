"""The parts of a domain or a region: its points, its ends and its separate labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

from sympy import Expr, Rational, Symbol, oo

from derive.formula.domains import Domain, Region
from derive.proof.arithmetic.signs import Signs

Point = Mapping[Symbol, Expr]


@dataclass(frozen=True)
class End:
    """An end of an interval, which lies above `place` (side 1) or below it (side −1)."""

    place: Expr
    side: int
    closed: bool = False

    @property
    def inward(self) -> Signs:
        """The signs of x − place, for x in the interval."""
        return frozenset({self.side, 0} if self.closed else {self.side})


def only(value: Expr) -> Domain:
    return Domain(value, value, True, True, (value,))


def at(point: Point) -> dict[Symbol, Domain]:
    return {x: only(value) for x, value in point.items()}


def ends_of(domain: Domain) -> tuple[End, End]:
    return End(domain.low, 1, domain.low_closed), End(domain.high, -1, domain.high_closed)


def finite_ends(domain: Domain) -> list[End]:
    return [end for end in ends_of(domain) if end.place.is_finite]


def closed_ends(domain: Domain) -> list[Expr]:
    return [end.place for end in ends_of(domain) if end.closed]


def middle(domain: Domain) -> Expr:
    """An exact point well inside an interval."""
    if domain.low is -oo:
        return Rational(0) if domain.high is oo else domain.high - 1
    return domain.low + 1 if domain.high is oo else (domain.low + domain.high) / 2


def components(domain: Domain) -> list[Domain]:
    """An interval itself, or each point of a finite set."""
    return [domain] if domain.points is None else list(map(only, domain.points))


def each_label(region: Region) -> Iterator[Region]:
    """The region once for each choice of points from its finite domains."""
    for domains in product(*map(components, region.values())):
        yield dict(zip(region, domains, strict=True))


def fixed(region: Region) -> dict[Symbol, Expr]:
    """The variables that have a single value."""
    return {x: domain.low for x, domain in region.items() if len(domain.points or ()) == 1}
