"""A claim about a cost, with the derivations that settle it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from derive.proof.steps import Derivation, Step
from derive.results import Verdict


@dataclass(frozen=True)
class Finding:
    """When a claim is false, `counterexample` shows that, and `derivations` prove what is true."""

    label: str
    title: str
    derivations: tuple[Derivation, ...]
    note: str = ""
    printed: str = ""  # the false claim, as course material has it
    counterexample: Derivation | None = None
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)  # what was computed

    @property
    def verdict(self) -> Verdict:
        return "refuted" if self.counterexample else "proved"

    @property
    def conclusion(self) -> Step:
        """The last step of the main derivation, for other claims to build on."""
        return self.derivations[0].steps[-1]

    @property
    def _parts(self) -> list[str | Derivation]:
        opening = f"{self.label}. {self.title}", self.printed, self.counterexample
        return [part for part in (*opening, *self.derivations, self.note) if part]

    def __str__(self) -> str:
        return "\n".join(map(str, self._parts))

    def __repr__(self) -> str:
        return f"<{self.label}. {self.title}>"

    def _repr_markdown_(self) -> str:
        return "\n\n".join(p if isinstance(p, str) else p._repr_markdown_() for p in self._parts)
