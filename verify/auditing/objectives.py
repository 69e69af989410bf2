"""Audit a custom objective, written for either interface of XGBoost or of LightGBM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from verify.auditing.brief import Brief
from verify.auditing.claims import Claim, parameter_names, weight_keyword, with_parameters
from verify.auditing.evidence import SINGLE, Evidence
from verify.auditing.findings import finding_at
from verify.auditing.pointwise import audit_code, in_its_convention
from verify.auditing.results import Code, Finding, Judgement
from verify.properties.cases import Array
from verify.properties.subject import Subject

Interface = Callable[[Subject, Array, Array, Array | None], Any]  # scores, labels and weights

_PARTS = {1: "objective's gradient", 2: "objective's Hessian"}
_WEIGHTS = (2.0, 0.5, 1.0, 3.0, 0.0)
_TRIAL_POINTS = 23


@dataclass(frozen=True)
class _Data:
    """What an objective reads from an XGBoost `DMatrix` or a LightGBM `Dataset`."""

    label: Array
    weight: Array | None

    def get_label(self) -> Array:
        return self.label

    def get_weight(self) -> Array | None:
        return self.weight

    def num_row(self) -> int:
        return len(self.label)

    num_data = num_row


def audit_objective(objective: Callable[..., Any], brief: Brief) -> list[Judgement]:
    interface, takes_weights = min(
        _interfaces(objective, brief), key=lambda found: _faults(found[0], brief)
    )
    judgements = [audit_code(_claim(interface, order, brief), brief) for order in _PARTS]
    name = "objective's weights"
    if any(each.code == Code.RAISES for judgement in judgements for each in judgement.findings):
        return judgements
    if takes_weights:
        findings = [
            found for order in _PARTS for found in _weighting(interface, order, name, brief)
        ]
        return [*judgements, Judgement.of_code(name, findings[:1])]
    sentence = "It has no parameter for sample weights, so LightGBM would silently drop them. Add a third, sample_weight=None."
    return [*judgements, Judgement.of_code(name, [], [Finding(name, {Code.NO_WEIGHTS: sentence})])]


def _interfaces(objective: Callable[..., Any], brief: Brief) -> list[tuple[Interface, bool]]:
    """Each way in which a library might call it, and whether weights can reach it that way."""
    keyword = weight_keyword(objective, after=2)
    unused = {name: None for name in parameter_names(objective)[2:] if name in (keyword, "group")}
    call = with_parameters("objective", objective, 2, brief, *unused)

    def lightgbm(subject: Subject, z: Array, y: Array, weights: Array | None) -> Any:
        return call(subject, z, _Data(y, weights))

    def xgboost(subject: Subject, z: Array, y: Array, weights: Array | None) -> Any:
        return call(subject, z, _Data(y, y[:0] if weights is None else weights))

    def scikit_learn(subject: Subject, z: Array, y: Array, weights: Array | None) -> Any:
        return call(subject, y, z, **{**unused, **({keyword: weights} if keyword else {})})

    return [(lightgbm, True), (xgboost, True), (scikit_learn, keyword is not None)]


def _claim(interface: Interface, order: int, brief: Brief, weighted: bool = False) -> Claim:
    def call(subject: Subject, z: Array, y: Array) -> Any:
        z, y = np.atleast_1d(z), np.atleast_1d(y).astype(brief.dtype)  # classes too come as floats
        weights = np.resize(_WEIGHTS, len(y)).astype(brief.dtype) if weighted else None
        gradient, hessian = interface(subject, z, y, weights)
        return gradient if order == 1 else hessian

    return Claim(_PARTS[order], order, call, brief.dtype)


def _trial(claim: Claim, brief: Brief) -> Evidence:
    points = [point for point in brief.points if point.subject is brief.subjects[0]]
    return Evidence.gather(claim, points[:_TRIAL_POINTS], SINGLE, one_sided=False)


def _faults(interface: Interface, brief: Brief) -> tuple[int, bool]:
    """How badly this way of calling fits. Of errors, one of the wrong type of argument fits worst."""
    trial = _trial(_claim(interface, 1, brief), brief)
    complaint = trial.claim.complaint(trial.points[0]) or ""
    return trial.not_finite.sum(), "_Data" in complaint or "get_label" in complaint


def _weighting(interface: Interface, order: int, name: str, brief: Brief) -> Iterator[Finding]:
    """Neither library applies the weights to what a custom objective returns."""
    claim = in_its_convention(_claim(interface, order, brief), brief)
    plain = _trial(claim, brief)
    weighted = _trial(
        replace(claim, call=_claim(interface, order, brief, weighted=True).call), brief
    )
    weights = np.resize(_WEIGHTS, len(plain.points))
    wanted = (plain.claimed.T * weights).T
    wrong = ~plain.not_finite & ~weighted.agrees(wanted)
    if not wrong.any():
        return
    if weighted.agrees(plain.claimed)[wrong].all():
        code, sentence = Code.WEIGHTS_IGNORED, "It ignores the sample weights."
    else:
        code, sentence = Code.WEIGHTS_MISAPPLIED, "It misapplies the sample weights."
    sentence += f" Neither library applies them for you: multiply each row of the {_PARTS[order]} by its weight."
    row = int(wrong.argmax())
    found = finding_at((weighted, row), {code: sentence})
    yield replace(
        found,
        claim=name,
        input={**found.input, "weight": weights[row].item()},
        right=wanted[row].tolist(),
    )
