"""A claim about a cost, with the derivations that settle it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from derive.proof.steps import Derivation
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

    def __str__(self) -> str:
        parts = [f"{self.label}. {self.title}", self.printed, self.counterexample]
        return "\n".join(str(part) for part in [*parts, *self.derivations, self.note] if part)
