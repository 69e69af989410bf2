"""The sets that scores, labels and parameters range over."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from numbers import Rational as ExactNumber
from typing import Any

from sympy import Expr, Integer, Rational, Symbol, oo

from derive.errors import FormulaError, suggestion

LARGEST_EXPONENT_OF_TEN = 1000


@dataclass(frozen=True)
class Domain:
    """An interval with rational or infinite ends, or the finite set `points`."""

    low: Expr = -oo
    high: Expr = oo
    low_closed: bool = False
    high_closed: bool = False
    points: tuple[Expr, ...] | None = None

    @classmethod
    def of(cls, *points: int | Expr) -> "Domain":
        ordered = tuple(sorted(map(Rational, points)))
        return cls(ordered[0], ordered[-1], True, True, ordered)

    @classmethod
    def between(cls, low: Any, high: Any, *, closed: bool = True) -> "Domain":
        low, high = _end(low, -oo), _end(high, oo)
        if not low < high:
            raise FormulaError(f"The range from {low} to {high} is empty. Give (low, high).")
        return cls(low, high, closed and low != -oo, closed and high != oo)

    @classmethod
    def named(cls, name: str) -> "Domain":
        key = name.lower().translate({ord("−"): "-"} | dict.fromkeys(map(ord, " +{}_")))
        key = _SPELLINGS.get(key, key)
        if key not in NAMED:
            raise FormulaError(
                f"There is no domain {name!r}.{suggestion(key, NAMED)} "
                f"Choose from {', '.join(map(repr, NAMED))}."
            )
        return NAMED[key]

    @classmethod
    def read(cls, given: Any) -> "Domain":
        """A domain from its name, from a pair (low, high), or from the text "low:high"."""
        match given:
            case Domain():
                return given
            case str() if ":" in given:
                low, _, high = given.partition(":")
                return cls.between(low or None, high or None)
            case str():
                return cls.named(given)
            case set() | frozenset():
                return cls.named(",".join(map(str, sorted(map(exact, given)))))
            case (low, high):
                return cls.between(low, high)
        raise FormulaError(f"{given!r} is not a domain. Give a name or a pair (low, high).")

    def __contains__(self, value: Expr) -> bool:
        """Whether a rational number belongs. SymPy compares those exactly, and no others."""
        value = Rational(value)
        if self.points is not None:
            return value in self.points
        above = value >= self.low if self.low_closed else value > self.low
        below = value <= self.high if self.high_closed else value < self.high
        return bool(above and below)

    @property
    def interior(self) -> "Domain":
        """The open interval between the same ends."""
        return Domain(self.low, self.high)

    @property
    def name(self) -> str | None:
        return next((name for name, domain in NAMED.items() if domain == self), None)

    def __str__(self) -> str:
        if self.points is not None:
            return "{" + ", ".join(map(str, self.points)) + "}"
        ends = f"{_short(self.low)}, {_short(self.high)}".replace("oo", "∞")
        return "(["[self.low_closed] + ends + ")]"[self.high_closed]


Region = Mapping[Symbol, Domain]

REAL = Domain()
NAMED = {
    "-1,1": Domain.of(-1, 1),
    "0,1": Domain.of(0, 1),
    "unit": Domain(Integer(0), Integer(1), True, True),
    "real": REAL,
    "positive": Domain(Integer(0)),
    "nonnegative": Domain(Integer(0), low_closed=True),
}
_SPELLINGS = {"1,-1": "-1,1", "±1": "-1,1", "1,0": "0,1", "non-negative": "nonnegative"}


def exact(number: Any) -> Expr:
    """The rational that a person means by `number`: 0.1 is one tenth."""
    if isinstance(number, ExactNumber):
        return Rational(int(number.numerator), int(number.denominator))
    text = str(number).strip().replace("−", "-")
    try:
        if abs(int(text.lower().partition("e")[2] or 0)) <= LARGEST_EXPONENT_OF_TEN:
            return Rational(*Fraction(text).as_integer_ratio())
    except (ValueError, ZeroDivisionError):
        raise FormulaError(f"{text[:40]!r} is not a number such as 2, 0.5 or 1/3.") from None
    raise FormulaError(f"Exponents of ten may be at most {LARGEST_EXPONENT_OF_TEN} in size.")


def _end(value: Any, unbounded: Expr) -> Expr:
    if value is None:
        return unbounded
    infinite = {str(inf): oo, str(-inf): -oo, "oo": oo, "-oo": -oo}
    return infinite.get(str(value).strip().lstrip("+")) or exact(value)


def _short(end: Expr) -> str:
    """0.001 for 1/1000, where the decimal is exact."""
    decimal = f"{float(end):g}"
    return decimal if end.is_Rational and decimal[-1] != "f" and exact(decimal) == end else str(end)
