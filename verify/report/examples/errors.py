"""How far a formula is from exact in float64: as written, and as the generated code has it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from derive.balls.contract import ULPS, exact_range, ulps_outside
from derive.balls.reference import located
from derive.formula.definition import Formula
from derive.formula.language import differentiate, unfold, z
from derive.formula.naive import lambdified
from verify.core import Array

_SIZES = np.geomspace(1, 1000, 70)


@dataclass(frozen=True)
class Errors:
    """In ulp. There is a row for each of ℓ, ℓ′ and ℓ″, and a column for each score."""

    scores: Array
    before: Array
    after: Array

    @property
    def inaccurate(self) -> dict[str, list[int]]:
        """At how many scores each of the three is not accurate."""
        errors = {"as_written": self.before, "stabilised": self.after}
        return {name: (ulp > ULPS).sum(axis=1).tolist() for name, ulp in errors.items()}


def probe_scores(formula: Formula) -> Array:
    """Evenly spread on the plot, which is linear near 0 and logarithmic past 1."""
    low, high = float(formula.scores.low), float(formula.scores.high)
    scores = np.concatenate([-_SIZES, np.linspace(-1, 1, 31), _SIZES])
    if low > -np.inf:
        scores = low + (high - low) * np.linspace(0, 1, 150) if high < np.inf else low + abs(scores)
    elif high < np.inf:
        scores = high - abs(scores)
    return np.unique(scores[(low < scores) & (scores < high)])


def measure_errors(
    formula: Formula, scores: Array, label: float, generated: Sequence[Array]
) -> Errors:
    exact = [exact_range(*located(formula, score, label), formula) for score in scores.tolist()]
    low, high = np.transpose(exact, (1, 2, 0))
    written = unfold(formula.expression)
    forms = [formula.expression, differentiate(written, z), differentiate(written, z, 2)]
    plain = [lambdified(form)(scores, np.full_like(scores, label)) for form in forms]
    return Errors(scores, ulps_outside(plain, low, high), ulps_outside(generated, low, high))
