"""Finds proofs and counterexamples. Nothing here is trusted: the checker replays all of it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from sympy import Expr

from derive.formula.domains import Region
from derive.proof.arithmetic.signs import Undecided
from derive.proof.checker import replay
from derive.proof.claims import Counterexample
from derive.proof.search.context import OutOfTime, Search
from derive.proof.search.counterexamples import counterexample
from derive.proof.search.tactics.strategy import attempt
from derive.proof.steps import Relation, Step
from derive.results import Verdict

T = TypeVar("T")

SECONDS = 10.0


def new_search(seconds: float) -> Search:
    return Search(seconds, attempt)


def searching(seconds: float, work: Callable[[Search], T]) -> T | None:
    """What `work` finds, or None if it runs out of time or into algebra that it cannot do."""
    with suppress(OutOfTime, Undecided):
        return work(new_search(seconds))
    return None


def prove(relation: Relation, seconds: float = SECONDS) -> Step | None:
    """A replayed proof that both sides are defined, and the relation holds, on its whole region."""
    step = searching(seconds, lambda search: search.prove(relation))
    if step is None:
        return None
    step = replace(step, claim=relation)
    replay(step)
    return step


def refute(relation: Relation, seconds: float = SECONDS) -> Step | None:
    """A replayed counterexample, whose claim has the simplest `.point` that was found."""
    point = searching(seconds, lambda search: counterexample(search, relation))
    if point is None:
        return None
    step = Step(Counterexample(relation, point), "evaluation", note="Evaluate in ball arithmetic.")
    replay(step)
    return step


def decide(relation: Relation, seconds: float = SECONDS) -> tuple[Verdict, Step | None]:
    """The verdict on a relation, with its proof or its counterexample."""
    if step := prove(relation, seconds / 2):
        return "proved", step
    step = refute(relation, seconds / 2)
    return "refuted" if step else "unknown", step


def normal_form(expression: Expr, region: Region, seconds: float = 1.0) -> Expr:
    """`expression` as exact algebra writes it, or as it is if algebra cannot."""
    form = searching(seconds, lambda search: search.normal(expression, region))
    return expression if form is None else form
