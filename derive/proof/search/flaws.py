"""Places where a loss is not convex, or not smooth, and the chords that show it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Literal

from flint import arb
from sympy import Rational, S

from derive.balls.evaluation import PRECISIONS, ball, precision, taylor
from derive.formula.definition import Formula
from derive.formula.language import z
from derive.proof.arithmetic.regions import Point
from derive.proof.claims import Nonconvex, Seam
from derive.proof.search.context import Search
from derive.proof.search.pieces import Part
from derive.proof.search.samples import points, samples, simplest
from derive.proof.search.witnesses import counterexample
from derive.proof.steps import Relation, Step

Kind = Literal["negative_curvature", "concave_kink", "jump"]

_WIDTHS = [Rational(1), Rational(1, 2), *(Rational(1, 10**k) for k in (*range(1, 16), 30, 60, 500))]


@dataclass(frozen=True)
class Flaw:
    kind: Kind
    point: Point  # the score, the label and each free parameter
    evidence: tuple[Step, ...] = ()


def second_derivative_at(formula: Formula, point: Point, bits: int = PRECISIONS[-2]) -> arb:
    """A ball around ℓ″, with as many bits as it takes to leave out zero, up to `bits`."""
    for used in (used for used in PRECISIONS if used <= bits):
        with precision(used):
            value = taylor(formula.expression, z, {v: ball(at) for v, at in point.items()}, 2)[2]
        if value.rel_accuracy_bits() > 20:
            break
    return value


def simple_flaws(search: Search, formula: Formula) -> Iterator[Flaw]:
    """Negative curvature at simple points, with the label and parameters as plain as can be."""
    bends_down = partial(_bends_down, search, formula, PRECISIONS[1])
    names = [v for v in formula.region if v != z]
    scores = samples(formula.scores)
    for rank, others in enumerate(points(names, formula.region, 6)):
        tried = ({z: score, **others} for score in (scores[:9] if rank > 1 else scores))
        for point in filter(bends_down, tried):
            yield Flaw("negative_curvature", simplest(point, formula.region, bends_down))


def _bends_down(search: Search, formula: Formula, bits: int, point: Point) -> bool:
    search.tick()
    return bool(second_derivative_at(formula, point, bits) < 0)


def seam_flaws(search: Search, formula: Formula, whole: Part) -> Iterator[Flaw]:
    for part, step in whole.all_seams():
        if (values := defect(search, step.claim, ">=")) is not None:
            kind: Kind = "concave_kink" if step.claim.slopes else "jump"
            located = part.located({**values, part.x: step.claim.place}, formula.region)
            yield from (Flaw(kind, point, (step,)) for point in islice(located, 1))


def defect(search: Search, seam: Seam, op: str) -> Point | None:
    """Values of the other names for which the loss jumps, or its rise in slope is not `op` 0."""
    before, value, after = seam.values
    if seam.slopes is None:
        gap, op = (before - value) ** 2 + (after - value) ** 2, "="
    else:
        gap = seam.slopes[1] - seam.slopes[0]
    if any(end.is_infinite for end in (*seam.values, *(seam.slopes or ()))):
        return {}
    relation = Relation(gap, op, S.Zero, seam.region)
    if search.briefly(0.3, lambda: search.prove(relation)):
        return None
    return counterexample(search, relation)


def hidden_flaws(search: Search, formula: Formula, whole: Part) -> Iterator[Flaw]:
    """Negative curvature far out, or in a narrow dip."""
    bends_down = partial(_bends_down, search, formula, PRECISIONS[-1])
    for part, second in whole.pieces():
        relation = Relation(second.claim.value, ">=", S.Zero, part.region)
        if (found := search.briefly(0.5, lambda: counterexample(search, relation))) is None:  # noqa: B023
            continue
        for point in islice(filter(bends_down, part.located(found, formula.region)), 1):
            yield Flaw("negative_curvature", simplest(point, formula.region, bends_down))


def chord_through(search: Search, formula: Formula, flaw: Flaw) -> Step | None:
    """The widest simple chord, of those tried, that lies below the loss at the flaw."""
    score, others = flaw.point[z], {v: at for v, at in flaw.point.items() if v != z}
    # Next to a jump the chord ends on it, or just past it.
    shifts = (0, 1, -1, S.Half, -S.Half) if flaw.evidence else (0,)
    for width in _WIDTHS:
        for middle in (score + shift * width for shift in shifts):
            chord = (middle - width, middle, middle + width)
            claim = Nonconvex(formula.expression, z, formula.region, others, chord)
            if step := search.conclude(claim, "chord", [], (), "A convex function never does."):
                return step
    return None
