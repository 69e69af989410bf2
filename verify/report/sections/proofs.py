"""Derivations as numbered lines, each with its reason and the lines that it rests on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from derive.costs.findings import Finding
from derive.proof.steps import Derivation, Step
from verify.report.document import (
    Block,
    Fold,
    Line,
    Paragraph,
    Proof,
    Section,
    Text,
    paragraph,
    verdict,
)
from verify.report.wording import counted, listed, sentence, typeset

_LONGEST_OUTLINE = 7


@dataclass
class ProofWriter:
    """Numbers run through a whole report, so ask for derivations in the order they are read."""

    claims: list[Any] = field(default_factory=list)

    def derivation(self, derivation: Derivation) -> list[Block]:
        return [Proof(self._lines(derivation.steps))]

    def outline(self, derivation: Derivation | None) -> list[Block]:
        """For a proof found by search: the steps nearest its end in the open, the rest folded."""
        if derivation is None:
            return []
        near = _near_the_end(derivation.steps)
        lines = list(zip(derivation.steps, self._lines(derivation.steps), strict=True))
        main = [line for step, line in lines if id(step) in near]
        rest = [line for step, line in lines if id(step) not in near]
        fold = [Fold(counted(len(rest), "supporting step"), [Proof(rest)])] if rest else []
        return [*fold, Proof(main)]

    def finding(self, finding: Finding) -> Section:
        title = typeset(f"{finding.label}. {finding.title.removesuffix('.')}")
        if finding.counterexample is None:
            return Section(title, self.body(finding))
        return Section(
            typeset(f"{finding.label}. As printed: {finding.printed}"),
            [
                paragraph("{} The claim as printed is false.", verdict(finding.verdict)),
                paragraph("**What is true:** {}", typeset(finding.title)),
                *self.body(finding),
            ],
        )

    def body(self, finding: Finding) -> list[Block]:
        parts = [part for part in (finding.counterexample, *finding.derivations) if part]
        note = [Paragraph(typeset(finding.note))] if finding.note else []
        if len(parts) == 1:
            return [*self.derivation(parts[0]), *note]
        return [*(Section(part.title, self.derivation(part)) for part in parts), *note]

    def _lines(self, steps: Sequence[Step]) -> list[Line]:
        lines = []
        for step in steps:
            cited = sorted({n for premise in step.premises if (n := self._number(premise))})
            self.claims.append(step.claim)
            sources: Text = (" From ", listed([f"({n})" for n in cited]), ".") if cited else ""
            reason = (typeset(sentence(step.reason)), sources)
            lines.append(Line(len(self.claims), step.claim.latex(), reason))
        return lines

    def _number(self, step: Step) -> int | None:
        """Where the step's claim was last shown, if it was."""
        numbers = range(len(self.claims), 0, -1)
        return next((n for n in numbers if self.claims[n - 1] == step.claim), None)


def _near_the_end(steps: Sequence[Step]) -> set[int]:
    """The conclusions, and as many whole layers of their premises as make a short read."""
    used = {id(premise) for step in steps for premise in step.premises}
    layer = [step for step in steps if id(step) not in used]
    near = set(map(id, layer))
    while layer := [premise for step in layer for premise in step.premises]:
        if len(wider := near | set(map(id, layer))) > _LONGEST_OUTLINE:
            break
        near = wider
    return near
