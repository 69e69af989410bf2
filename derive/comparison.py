"""`derive.equal`: identities, chains of equations, and pairs of losses."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sympy import Expr, Symbol

from derive.analysis import Loss, loss
from derive.catalogue import CATALOGUE
from derive.errors import FormulaError, suggestion
from derive.formula.definition import by_name
from derive.formula.domains import Domain, Region, exact
from derive.formula.language import y, z
from derive.formula.notation import plain
from derive.formula.parser import parse
from derive.formula.syntax import split_definitions
from derive.formula.tokens import tokenize
from derive.proof.arithmetic.ordering import within
from derive.proof.definedness import refuse_undefined
from derive.proof.equality import FREEDOMS, Difference, Link, Side, compare
from derive.proof.steps import Derivation
from derive.results import Result, Verdict

MOST_SIDES = 100

_ADVICE = "Say what the names range over, as in --range t=positive or ranges={'t': 'positive'}."


@dataclass(frozen=True)
class Equality(Result):
    """The verdict on a chain. Its witness, difference and proof are those of `link`."""

    links: tuple[Link, ...]

    @property
    def link(self) -> Link:
        """The first false link; failing that, the first unknown one; failing that, the first."""
        return min(self.links, key=lambda k: ("refuted", "unknown", "proved").index(k.verdict))

    @property
    def verdict(self) -> Verdict:
        return self.link.verdict

    @property
    def first_false(self) -> int | None:
        """The number of the first false link, counted from 1."""
        return self.links.index(self.link) + 1 if self.verdict == "refuted" else None

    @property
    def witness(self) -> Mapping[Symbol, Expr] | None:
        return self.link.witness

    @property
    def difference(self) -> Difference | None:
        return self.link.difference

    @property
    def proof(self) -> Derivation | None:
        return self.link.proof

    def __bool__(self) -> bool:
        return self.verdict == "proved"

    def explain(self) -> str:
        if len(self.links) == 1:
            return f"{self.verdict.title()}. {self.link.reason}"
        blame = f" The first false link is number {self.first_false}." if self.first_false else ""
        lines = [
            f"{n}. {link.left.text} = {link.right.text}\n   {link.verdict.title()}. {link.reason}"
            for n, link in enumerate(self.links, 1)
        ]
        return "\n".join([f"{self.verdict.title()}.{blame}", *lines])

    def to_json(self) -> dict[str, Any]:
        links = [link.to_json() for link in self.links]
        deciding = links[self.links.index(self.link)]
        summary = {key: deciding[key] for key in ("verdict", "reason", "witness", "difference")}
        return {**summary, "first_false": self.first_false, "links": links}


def equal(
    *sides: Any,
    labels: Any = None,
    scores: Any = None,
    ranges: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    up_to: str | Iterable[str] = (),
) -> Equality:
    """Prove or refute that each side equals the next.

    A side is a formula, a SymPy expression, a catalogue name or a `Loss`; one text may also hold
    a whole chain, "a = b = c". Names are real unless `ranges`, `labels` (y) or `scores` (z) says
    otherwise. `up_to` may allow a "constant", a positive "factor", or recoded two-class "labels".
    """
    allowed = _freedoms(up_to)
    values = {name: exact(value) for name, value in by_name(params).items()}
    region = {Symbol(x): Domain.read(span) for x, span in by_name(ranges).items()}
    if labels is not None:
        region[y] = Domain.read(labels)
    if scores is not None:
        region[z] = Domain.read(scores).interior
    stated = _with_losses(_texts(sides), values, region)
    losses = [side.formula for side in stated if isinstance(side, Loss)]
    own_labels, given = region.get(y), values
    for formula in losses:
        values = {str(name): value for name, value in formula.values.items()} | values
        region = _narrowed(region, formula.region)
    settled = [_settled(s, given, own_labels) if isinstance(s, Loss) else s for s in stated]
    read = list(_read(settled, values, region, own_labels))
    return Equality(tuple(compare(a, b, region, allowed) for a, b in pairwise(read)))


def _freedoms(up_to: str | Iterable[str]) -> frozenset[str]:
    words = up_to.replace(",", " ").split() if isinstance(up_to, str) else up_to
    allowed = frozenset("labels" if word == "recoding" else word for word in words)
    for word in allowed - FREEDOMS:
        raise FormulaError(
            f"Equality cannot be up to {word!r}.{suggestion(str(word), FREEDOMS)} "
            f"Choose from {', '.join(sorted(FREEDOMS))}."
        )
    return allowed


def _texts(sides: tuple[Any, ...]) -> list[str | Loss]:
    texts: list[str | Loss] = []
    for side in sides:
        if not isinstance(side, str | Loss | Expr | int | float):
            raise FormulaError(f"A side is a formula or a two-class or regression loss: {side!r}.")
        texts.append(
            side if isinstance(side, Loss) else plain(side) if isinstance(side, Expr) else str(side)
        )
    if len(texts) == 1 and isinstance(texts[0], str):
        definitions, chain = split_definitions(texts[0])
        cuts = [token.place.start for token in tokenize(chain) if token.kind == "="]
        first, *rest = (chain[a + 1 : b].strip() for a, b in pairwise([-1, *cuts, len(chain)]))
        texts = [definitions + first, *rest]
    if not 2 <= len(texts) <= MOST_SIDES:
        raise FormulaError(f"Give from 2 to {MOST_SIDES} sides to compare, not {len(texts)}.")
    return texts


def _with_losses(
    sides: list[str | Loss], values: Mapping[str, Expr], region: Region
) -> list[str | Loss]:
    """A catalogue name stands for its loss, unless a formula uses it as a variable."""
    formulas = [side for side in sides if isinstance(side, str) and side not in CATALOGUE]
    variables = {token.text for text in formulas for token in tokenize(text)}
    ranges = {str(x): domain for x, domain in region.items()}

    def named(name: str) -> Loss:
        own = CATALOGUE[name].parameters
        given, free = ({k: v for k, v in each.items() if k in own} for each in (values, ranges))
        return loss(name, params=given, ranges=free)

    return [named(str(s)) if s in CATALOGUE and s not in variables else s for s in sides]


def _narrowed(region: Region, other: Region) -> dict[Symbol, Domain]:
    """Each name takes the narrower of its domains. Labels are settled link by link."""
    merged = {**other, **region}
    for x in other.keys() - {y}:
        if within({x: other[x]}, {x: merged[x]}):
            merged[x] = other[x]
        elif not within({x: merged[x]}, {x: other[x]}):
            raise FormulaError(f"{x} ranges over both {merged[x]} and {other[x]}. Choose one.")
    return merged


def _settled(side: Loss, values: Mapping[str, Expr], labels: Domain | None) -> Side:
    """The labels and values given for the comparison hold for a loss, too."""
    formula = side.formula
    given = {x: values[str(x)] for x in formula.region if str(x) in values}
    for x, value in given.items():
        if value not in formula.region[x]:
            raise FormulaError(f"{x} = {value} is outside its range, {formula.region[x]}.")
    if labels is None or not within({y: labels}, {y: formula.labels}):
        labels = formula.labels
    return Side(side.name, formula.expression.xreplace(given), labels)


def _read(
    sides: list[str | Side], values: Mapping[str, Expr], region: Region, labels: Domain | None
) -> Iterator[Side]:
    """A definition made in one side holds in those that follow."""
    sources, definitions = {}, ""
    for index, side in enumerate(sides):
        if isinstance(side, str):
            sources[index] = definitions + side
            definitions += (own := split_definitions(side)[0]) and f"{own}\n"
    used = {name for source in sources.values() for name in parse(source).used}
    declared = {*map(str, region), *values}
    # Left out, a product typed as yz gets its message from the parser.
    variables = {name for name in used if len(name) == 1 or not set(name) <= used | declared}
    names = {name: Symbol(name) for name in variables | declared} | dict(values)
    for index, side in enumerate(sides):
        if isinstance(side, Side):
            yield side
        else:
            parsed = parse(sources[index], names)
            refuse_undefined(parsed.requirements, region, _ADVICE)
            yield Side(side.strip(), parsed.expression, labels)
