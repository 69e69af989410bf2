"""Where claims are tried. Every number fits in a float32, so a cast in audited code moves nothing."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import log2
from typing import Any

import numpy as np
from hypothesis.strategies import DrawFn, composite
from sympy import Rational

from derive.formula.domains import REAL, Domain
from verify.errors import InputError
from verify.properties.cases import Point
from verify.properties.search import choose, one_in
from verify.properties.strategies import numbers
from verify.properties.subject import Subject, inside

# Simplest first. The large ones are just past where 1 − σ and exp give out, in either precision.
_SIZES = (1, 2, 0.5, 3, 0.25, 0.75, 4, 5, 10, 20, 40, 100, 400, 800, 2000, 10_000, 2**-10, 2**-30)
_SIMPLE = (0, *(sign * size for size in _SIZES for sign in (1, -1)))
_LABELS = (0, 1, 2, -1, 0.5, 5, 0.25, 100, 10_000, -1000, 2**-20)
_SWEEP = (*(np.arange(1, 96) / 16), *(6 * 2 ** (np.arange(64) / 6)).round(0) + 0.5)
_FAR = (1e5, 1e6, 1e8, 1e12, 1e20, 1e30, 1e100, 1e200, 1e300)


def landmarks(subjects: Sequence[Subject], limit: float) -> list[Point]:
    """Simple numbers for every label and setting, the formula's own constants, and a fine sweep."""
    simple = (
        point
        for score, subject in product(_SIMPLE, subjects)
        for point in _at_scores(subject, [score], _labels(subject, limit), limit)
    )
    seams = (point for subject in subjects for point in _near_seams(subject, limit))
    sweep = (
        point
        for turn, score in enumerate(_SWEEP)
        for subject in [subjects[turn % len(subjects)]]
        for point in _at_scores(subject, [score, -score], _labels(subject, limit)[:2], limit)
    )
    points = [point for point in _distinct([*simple, *seams, *sweep]) if point.size <= limit]
    if not points:
        raise InputError(
            f"The loss has no scores and labels within {limit:g} of 0. Raise the limit."
        )
    return points


def far_points(subjects: Sequence[Subject], limit: float) -> list[Point]:
    subject, sizes = subjects[0], [size for size in (*_SIZES, *_FAR) if size > limit]
    scores = [sign * size for size in sizes for sign in (1, -1)]
    points = _at_scores(subject, scores, _labels(subject, limit)[:2], np.inf)
    return [point for point in _distinct(points) if point.size > limit]


@composite
def drawn_points(draw: DrawFn, subjects: Sequence[Subject], limit: float) -> Point:
    powers = sorted(range(-8, int(log2(limit)) + 1), key=abs) or [0]
    within = numbers(powers).map(lambda number: max(-limit, min(number, limit)))
    subject = choose(draw, subjects)
    y = float(choose(draw, subject.labels.points)) if subject.labels.points else draw(within)
    if subject.classes:
        return Point(
            subject, np.array([_single(draw(within)) for _ in range(subject.classes)]), int(y)
        )
    z = draw(within) + y * (subject.labels == REAL and one_in(draw, 2))
    return Point(
        subject, _member(subject.scores, max(-limit, min(z, limit))), _member(subject.labels, y)
    )


def _labels(subject: Subject, limit: float) -> list[Any]:
    if subject.labels.points:
        # A positive label is easier to think about than a negative one.
        return sorted(
            map(int if subject.classes else float, subject.labels.points), key=lambda y: y < 0
        )
    members = (_member(subject.labels, label) for label in _LABELS if abs(label) <= limit)
    return list(dict.fromkeys(members))


def _at_scores(
    subject: Subject, scores: Iterable[float], labels: Sequence[Any], limit: float
) -> Iterator[Point]:
    for score, y in product(scores, labels):
        if subject.classes:
            first, spread = np.eye(subject.classes)[0], np.linspace(1, -1, subject.classes)
            for z in (score * first, score * spread, score + spread):
                yield Point(subject, np.array([_single(each) + 0.0 for each in z]), y)
        else:
            yield Point(subject, _member(subject.scores, score), y)


def _near_seams(subject: Subject, limit: float) -> Iterator[Point]:
    """A seam tends to lie a constant of the formula away from 0, or from the label."""
    if subject.classes:
        return
    constants = [*subject.general.formula.expression.atoms(Rational), *subject.values.values()]
    sizes = sorted({abs(float(constant)) for constant in constants if abs(constant) <= limit})[:12]
    offsets = [0.0, *(factor * size for size in sizes for factor in (1, -1, 0.5, -0.5, 2, -2))]
    for y in _labels(subject, limit)[:3]:
        centres = {0.0, y} if subject.labels == REAL else {0.0}
        scores = (centre + offset for centre in sorted(centres) for offset in offsets)
        yield from _at_scores(subject, scores, [y], limit)


def _member(domain: Domain, number: float) -> float:
    member = inside(domain, float(number))
    return _single(member) if Rational(_single(member)) in domain else member


def _single(number: float) -> float:
    return float(np.float32(number)) if abs(number) < 1e38 else number


def _distinct(points: Iterable[Point]) -> list[Point]:
    return list(
        {(point.subject, np.array(point.z).tobytes(), point.y): point for point in points}.values()
    )
