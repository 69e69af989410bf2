"""What is audited against, how hard, and what the caller allows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from verify.auditing.sampling import drawn_points, far_points, landmarks
from verify.properties.cases import Case, Point
from verify.properties.search import Search
from verify.properties.strategies import cases
from verify.properties.subject import Subject, is_multiclass, subjects

_PARAMETER_SETTINGS = 5
_FEWEST_CASES = 30


@dataclass(frozen=True)
class Brief:
    """The arguments of `audit`, and the points that all its claims share."""

    loss: Any
    limit: float
    dtype: np.dtype[Any]
    classes: int
    upper_bound: bool
    up_to_constant: bool
    bias: bool | None
    l2: float
    examples: int
    seed: int

    @cached_property
    def subjects(self) -> tuple[Subject, ...]:
        if is_multiclass(self.loss):
            return (Subject(self.loss, classes=self.classes),)
        return subjects(self.loss, settings=_PARAMETER_SETTINGS)

    @cached_property
    def point_search(self) -> Search[Point]:
        return Search(drawn_points(self.subjects, self.limit), self.examples, self.seed)

    @cached_property
    def landmarks(self) -> list[Point]:
        return landmarks(self.subjects, self.limit)

    @cached_property
    def points(self) -> list[Point]:
        """The landmarks, simplest first, and then what Hypothesis draws."""
        return self.landmarks + self.point_search.examples

    @cached_property
    def far_points(self) -> list[Point]:
        return far_points(self.subjects, self.limit)

    @cached_property
    def case_search(self) -> Search[Case]:
        """Small data sets. Each holds several points, so fewer are needed."""
        return Search(
            cases(self.subjects, tame=True), max(self.examples // 5, _FEWEST_CASES), self.seed
        )
