"""Mistakes about a function u of the score, such as the probability, that the loss goes through."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special
from sympy import Expr, exp, preorder_traversal

from derive.balls.contract import floats
from derive.balls.reference import derivatives
from derive.formula.language import CONDITIONS, sigmoid, z
from derive.formula.notation import unicode
from verify.auditing.comparison import Comparison
from verify.auditing.diagnosis.symptoms import Symptoms
from verify.core import Array

_MOST_PARTS = 12

# For a multiclass loss, σ(z) stands for the softmax.
_LINKS: dict[Expr, tuple[str, Callable[[Array], Array]]] = {
    sigmoid(z): ("probability", special.expit),
    exp(z): ("mean", np.exp),
}


def missing_chain_factor(symptoms: Symptoms) -> str | None:
    for inner in [*_links(symptoms), *_parts(symptoms)]:
        if any(map(symptoms.explained_by, _derivatives_in(inner, symptoms.wrong))):
            name = _name(inner, symptoms)
            return f"The chain factor is missing: this differentiates in {name}, not in z."
    return None


def extra_chain_factor(symptoms: Symptoms) -> str | None:
    if symptoms.claim.order == 0 or symptoms.wrong.right.ndim == 3:
        return None
    for inner in _links(symptoms):
        if symptoms.explained_by(symptoms.wrong.right * _slopes(inner, symptoms.wrong)[0]):
            return f"It has one chain factor too many: the derivative of {_name(inner, symptoms)}."
    return None


def score_as_probability(symptoms: Symptoms) -> str | None:
    """The claim comes right, or is the derivative in p, once it is handed p in place of z."""
    for inner in _links(symptoms):
        meaning, link = ("probability", _softmax) if symptoms.subject.classes else _LINKS[inner]
        claim = symptoms.claim.through(partial(_linked, link))
        linked = symptoms.moderate.on(symptoms.moderate.points, claim)
        readings = [linked.right, *_derivatives_in(inner, linked)]
        if np.ptp(linked.claimed) > 0 and any(linked.agrees(each).all() for each in readings):
            name = _name(inner, symptoms)
            return f"It treats the score as a {meaning}: it expects {name}, and is given z."
    return None


def _linked(link: Callable[[Array], Array], scores: Array, labels: Array) -> tuple[Array, Array]:
    return link(scores), labels


def _softmax(scores: Array) -> Array:
    return special.softmax(scores, axis=-1)


def _links(symptoms: Symptoms) -> list[Expr]:
    return [sigmoid(z)] if symptoms.subject.classes else list(_LINKS)


def _name(inner: Expr, symptoms: Symptoms) -> str:
    return "softmax(z)" if symptoms.subject.classes else unicode(inner)


def _parts(symptoms: Symptoms) -> list[Expr]:
    """The smallest parts of the formula that depend on the score, and yz as well as −yz."""
    if symptoms.subject.classes:
        return []
    parts = set(preorder_traversal(symptoms.subject.formula.expression))
    parts |= {-part for part in parts if part.is_Mul and part.could_extract_minus_sign()}
    moving = (part for part in parts if part.has(z) and part.func not in CONDITIONS)
    smallest = sorted(moving, key=lambda part: (part.count_ops(), str(part)))[:_MOST_PARTS]
    return [part for part in smallest if part.diff(z) not in (1, -1)]


def _slopes(inner: Expr, comparison: Comparison) -> Array:
    """u′ and u″ at each point."""
    if comparison.subject.classes:
        p = _softmax(np.array([point.z for point in comparison.points]))
        return np.array([p * (1 - p), p * (1 - p) * (1 - 2 * p)])
    jets = [floats(derivatives(inner, point.symbols, 2)) for point in comparison.points]
    return np.transpose(jets)[1:]


def _derivatives_in(inner: Expr, comparison: Comparison) -> list[Array]:
    """What the claim might be, if it forgot in one place or more that u depends on z."""
    order, (slope, bend) = comparison.claim.order, _slopes(inner, comparison)
    first = comparison.exact(1) / slope
    if comparison.subject.classes:
        p = _softmax(np.array([point.z for point in comparison.points]))
        return [first, comparison.exact(1) / p - 1] if order == 1 else []  # the second is −y/p
    second = (comparison.exact(2) - first * bend) / slope**2
    return [[], [first], [second, second * slope, second * slope**2]][order]
