"""Replays proofs. It searches for nothing: each step brings all that is needed to check it."""

from derive.proof.arithmetic.signs import Undecided
from derive.proof.checker import covers, losses, reductions, relations, sums
from derive.proof.checker.rules import InvalidStep, Rule, demand
from derive.proof.steps import Step

__all__ = ["RULES", "InvalidStep", "check", "replay"]

RULES: dict[str, Rule] = {
    **relations.RULES,
    **covers.RULES,
    **reductions.RULES,
    **losses.RULES,
    **sums.RULES,
}


def check(step: Step) -> None:
    """Raise `InvalidStep` unless the claim follows from the premises, which are taken as true."""
    demand(step.rule in RULES, f"There is no rule {step.rule!r}.")
    try:
        RULES[step.rule](step)
    except Undecided as gap:
        raise InvalidStep(gap) from gap


def replay(*steps: Step) -> None:
    """Raise `InvalidStep` unless these steps, and every step that they rest on, follow."""
    seen: set[int] = set()
    for step in steps:
        for part in step.walk(seen):
            check(part)
