"""Proofs as frozen data. Renderers lay them out; the checker replays them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from sympy import Expr

from derive.formula.domains import Region
from derive.formula.notation import latex, plain

_LATEX = {"<=": r"\le", ">=": r"\ge", "!=": r"\ne"}


class Claim(Protocol):
    def latex(self) -> str: ...


@dataclass(frozen=True)
class Relation:
    """`left op right`, everywhere in `region`. A name that is not in the region is real."""

    left: Expr
    op: str
    right: Expr
    region: Region = field(default_factory=dict, hash=False)

    def latex(self) -> str:
        return f"{latex(self.left)} {_LATEX.get(self.op, self.op)} {latex(self.right)}"

    def __str__(self) -> str:
        return f"{plain(self.left)} {self.op} {plain(self.right)}"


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

    def walk(self) -> Iterator["Step"]:
        """Every step of the proof, each after its premises."""
        for premise in self.premises:
            yield from premise.walk()
        yield self


@dataclass(frozen=True)
class Derivation:
    title: str
    steps: tuple[Step, ...]
    result: Any

    def _repr_markdown_(self) -> str:
        steps = (f"$$\n{step.claim.latex()}\n$$\n\n{step.reason}" for step in self.steps)
        return "\n\n".join([f"**{self.title}**", *steps])

    def __str__(self) -> str:
        return "\n".join([self.title, *(f"  {s.claim}    ({s.reason})" for s in self.steps)])
