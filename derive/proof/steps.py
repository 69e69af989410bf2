"""Proofs as frozen data. Renderers lay them out; the checker replays them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sympy import Add, Expr

from derive.formula.domains import Region
from derive.proof.wording import Worded, Words, conditions


def minus(first: Expr, second: Expr) -> Expr:
    """Terms that cancel are kept, since they too must be defined."""
    plain, terms = first - second, {*Add.make_args(first), *Add.make_args(second)}
    if all(term.is_Rational or plain.has(term.as_coeff_Mul()[1]) for term in terms):
        return plain
    return Add(first, -second, evaluate=False)


@dataclass(frozen=True)
class Relation(Worded):
    """Both sides are defined, and `left op right`, everywhere in `region`.

    A name that is not in the region is real.
    """

    left: Expr
    op: str
    right: Expr
    region: Region = field(default_factory=dict, hash=False)

    @property
    def parts(self) -> tuple[Expr, ...]:
        return self.left, self.right

    @cached_property
    def difference(self) -> Expr:
        return minus(self.left, self.right)

    def words(self) -> Words:
        return [self.left, self.op, self.right, *conditions(self.region, *self.parts)]


@dataclass(frozen=True)
class Step:
    """`claim` follows from `premises` by `rule`, given `data` to replay it with."""

    claim: Any
    rule: str
    premises: tuple["Step", ...] = ()
    data: tuple[Any, ...] = ()
    note: str = ""

    @property
    def reason(self) -> str:
        return self.note or self.rule

    def __repr__(self) -> str:
        return f"{self.claim}    ({self.reason})"

    def _repr_markdown_(self) -> str:
        return f"$$\n{self.claim.latex()}\n$$\n\n{self.reason}"

    def walk(self, seen: set[int] | None = None) -> Iterator["Step"]:
        """Every step of the proof, once, and each after its premises."""
        seen = set() if seen is None else seen
        if id(self) not in seen:
            seen.add(id(self))
            for premise in self.premises:
                yield from premise.walk(seen)
            yield self


@dataclass(frozen=True)
class Derivation:
    title: str
    steps: tuple[Step, ...]
    result: Any

    @classmethod
    def ending_in(cls, title: str, *conclusions: Step) -> "Derivation":
        """All the steps that lead to `conclusions`. The result is the claim of the last."""
        seen: set[int] = set()
        steps = tuple(step for conclusion in conclusions for step in conclusion.walk(seen))
        return cls(title, steps, conclusions[-1].claim)

    def to_json(self) -> list[dict[str, str]]:
        return [{"claim": str(s.claim), "rule": s.rule, "reason": s.reason} for s in self.steps]

    def _repr_markdown_(self) -> str:
        return "\n\n".join([f"**{self.title}**", *(step._repr_markdown_() for step in self.steps)])

    def __repr__(self) -> str:
        return "\n".join([self.title, *(f"  {step}" for step in self.steps)])
