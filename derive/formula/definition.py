"""A loss as its author states it: a formula, and the sets that its names range over."""

from collections.abc import Mapping
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any

from sympy import Expr, Symbol

from derive.errors import FormulaError, Place, suggestion
from derive.formula.domains import NAMED, REAL, Domain, Region, exact
from derive.formula.language import y, z
from derive.formula.limits import check_derivatives
from derive.formula.parser import Requirement, parse
from derive.formula.tokens import spelled
from derive.formula.vocabulary import FUNCTION_NAMES

# A parameter becomes a keyword argument of the numeric functions, beside these.
_RESERVED = {"z", "y", "w", "X", "v", "bias", "l2", "sample_weight", "np", "special", "pi", "self"}


@dataclass(frozen=True)
class Formula:
    text: str
    name: str | None
    expression: Expr  # with the given values of its parameters
    general: Expr  # with every parameter a symbol
    labels: Domain
    scores: Domain
    values: Mapping[Symbol, Expr]
    ranges: Region  # of the parameters left free
    requirements: tuple[Requirement, ...]

    @property
    def region(self) -> Region:
        return {z: self.scores, y: self.labels, **self.ranges}

    def __hash__(self) -> int:
        return hash((self.expression, *self.region.items()))


def define(
    text: str,
    labels: Any,
    *,
    scores: Any = None,
    values: Mapping[str, Any] | None = None,
    ranges: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Formula:
    """Parse a loss. Whether it has a value everywhere is for the prover to say."""
    given = {parameter(key): exact(value) for key, value in (values or {}).items()}
    free = {parameter(key): Domain.read(domain) for key, domain in (ranges or {}).items()}
    if twice := given.keys() & free.keys():
        raise FormulaError(f"{twice.pop()} has both a value and a range. Give only one.")
    symbols = {str(symbol): symbol for symbol in (z, y, *given, *free)}
    general = parse(text, symbols)
    check_derivatives(general.expression, z, Place(text, 0, len(text)))
    for unused in sorted(symbols.keys() - general.used - {"y"}):
        if unused == "z":
            raise FormulaError("The formula does not mention the score, z.")
        raise FormulaError(
            f"The formula has no parameter {unused}.{suggestion(unused, general.used)}"
        )
    if labels is None and "y" in general.used:
        raise FormulaError(
            "Say which labels the formula is for, with --labels or labels=: "
            f"one of {', '.join(map(repr, NAMED))}."
        )
    parsed = parse(text, symbols | {str(key): v for key, v in given.items()}) if given else general
    return Formula(
        text=text.strip(),
        name=name,
        expression=parsed.expression,
        general=general.expression,
        labels=REAL if labels is None else Domain.read(labels),
        scores=REAL if scores is None else Domain.read(scores).interior,
        values=given,
        ranges=free,
        requirements=parsed.requirements,
    )


def by_name(given: Any) -> dict[str, Any]:
    """Parameters' values or ranges, whether they came under names or under symbols."""
    if not isinstance(given, Mapping | None):
        raise FormulaError(f"Give parameters by name, as in {{'delta': …}}, not as {given!r:.40}.")
    return {spelled(str(key)): value for key, value in (given or {}).items()}


def parameter(name: Any) -> Symbol:
    """The symbol for a parameter, whose name must also do as a Python argument."""
    name = spelled(str(name))
    if not (name.isascii() and name.isidentifier() and name[0] != "_"):
        raise FormulaError(f"{name!r} cannot name a parameter. Use letters and digits.")
    if iskeyword(name) or name in _RESERVED | FUNCTION_NAMES:
        raise FormulaError(f"The name {name} is taken. Call the parameter {name}_ or {name}1.")
    return Symbol(name)
