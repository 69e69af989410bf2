"""Mistakes about a function u of the score, such as the probability, that the loss goes through."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sympy import Expr, exp, preorder_traversal

from derive.balls.contract import floats
from derive.balls.reference import derivatives
from derive.formula.language import CONDITIONS, sigmoid, z
from derive.formula.notation import unicode
from verify.auditing.diagnosis.clues import Clues
from verify.auditing.evidence import Evidence
from verify.core import Array

_MOST_PARTS = 12

# For a multiclass loss, σ(z) stands for the softmax.
_LINKS: dict[Expr, tuple[str, Callable[[Any], Any]]] = {
    sigmoid(z): ("probability", special.expit),
    exp(z): ("mean", np.exp),
}


def missing_chain_factor(clues: Clues) -> str | None:
    for inner in [*_links(clues), *_parts(clues)]:
        if any(map(clues.explained_by, _derivatives_in(inner, clues.wrong))):
            name = _name(inner, clues)
            return f"The chain factor is missing: this differentiates in {name}, not in z."
    return None


def extra_chain_factor(clues: Clues) -> str | None:
    if clues.claim.order == 0 or clues.wrong.right.ndim == 3:
        return None
    for inner in _links(clues):
        if clues.explained_by(clues.wrong.right * _slopes(inner, clues.wrong)[0]):
            return f"It has one chain factor too many: the derivative of {_name(inner, clues)}."
    return None


def score_as_probability(clues: Clues) -> str | None:
    """The claim comes right, or is the derivative in p, once it is handed p in place of z."""
    for inner in _links(clues):
        meaning, link = ("probability", _softmax) if clues.subject.classes else _LINKS[inner]
        linked = clues.moderate.on(
            clues.moderate.points, clues.claim.through(partial(_linked, link))
        )
        readings = [linked.right, *_derivatives_in(inner, linked)]
        if np.ptp(linked.claimed) > 0 and any(linked.agrees(each).all() for each in readings):
            name = _name(inner, clues)
            return f"It treats the score as a {meaning}: it expects {name}, and is given z."
    return None


def _linked(link: Callable[[Any], Any], scores: Array, labels: Array) -> tuple[Array, Array]:
    return link(scores), labels


def _softmax(scores: Array) -> Array:
    return special.softmax(scores, axis=-1)


def _links(clues: Clues) -> list[Expr]:
    return [sigmoid(z)] if clues.subject.classes else list(_LINKS)


def _name(inner: Expr, clues: Clues) -> str:
    return "softmax(z)" if clues.subject.classes else unicode(inner)


def _parts(clues: Clues) -> list[Expr]:
    """The smallest parts of the formula that depend on the score, and yz as well as −yz."""
    if clues.subject.classes:
        return []
    parts = set(preorder_traversal(clues.subject.general.formula.expression))
    parts |= {-part for part in parts if part.is_Mul and part.could_extract_minus_sign()}
    moving = (part for part in parts if part.has(z) and part.func not in CONDITIONS)
    smallest = sorted(moving, key=lambda part: (part.count_ops(), str(part)))[:_MOST_PARTS]
    return [part for part in smallest if part.diff(z) not in (1, -1)]


def _slopes(inner: Expr, evidence: Evidence) -> Array:
    """u′ and u″ at each point."""
    if evidence.points[0].subject.classes:
        p = _softmax(np.array([point.z for point in evidence.points]))
        return np.array([p * (1 - p), p * (1 - p) * (1 - 2 * p)])
    return np.array(
        [floats(derivatives(inner, point.symbols, 2))[1:] for point in evidence.points]
    ).T


def _derivatives_in(inner: Expr, evidence: Evidence) -> list[Array]:
    """What the claim might be, if it forgot in one place or more that u depends on z."""
    order, (slope, bend) = evidence.claim.order, _slopes(inner, evidence)
    first = evidence.exact(1) / slope
    if evidence.points[0].subject.classes:
        p = _softmax(np.array([point.z for point in evidence.points]))
        return [first, evidence.exact(1) / p - 1] if order == 1 else []  # the second is −y/p
    second = (evidence.exact(2) - first * bend) / slope**2
    return [[], [first], [second, second * slope, second * slope**2]][order]
