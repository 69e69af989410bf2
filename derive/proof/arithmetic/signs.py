"""What is known of a quantity is the set of signs that it may have."""

from sympy import Expr

from derive.formula.domains import Region

Signs = frozenset[int]

NEGATIVE, ZERO, POSITIVE = frozenset({-1}), frozenset({0}), frozenset({1})
NONZERO = NEGATIVE | POSITIVE
ANY = NONZERO | ZERO

SIGNS: dict[str, Signs] = {
    "=": ZERO,
    "<": NEGATIVE,
    ">": POSITIVE,
    "<=": NEGATIVE | ZERO,
    ">=": POSITIVE | ZERO,
    "!=": NONZERO,
}
OPERATORS = {signs: op for op, signs in SIGNS.items()}


class Undecided(Exception):
    """A calculation cannot go on: a value is undefined, or too large, or of unknown sign."""


class Unsettled(Undecided):
    """A calculation could go on, given the sign of `expression` over `region`."""

    def __init__(self, expression: Expr, region: Region, strict: bool) -> None:
        super().__init__(expression, region, strict)
        self.expression, self.region, self.strict = expression, region, strict

    def __str__(self) -> str:
        return f"the sign of {self.expression} is not known"


def product(first: Signs, second: Signs) -> Signs:
    return frozenset(a * b for a in first for b in second)


def total(first: Signs, second: Signs) -> Signs:
    if -1 in product(first, second):
        return ANY
    return frozenset(a or b for a in first for b in second)


def opposite(signs: Signs) -> Signs:
    return product(signs, NEGATIVE)
