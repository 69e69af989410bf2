"""The way back to `derive`, for facts that a generated module does not state.

It is imported only when asked for, since it brings SymPy.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from verify.core.facts import Domain, Facts
from verify.core.parameters import Values


def at_defaults(declared: Facts, values: Values) -> bool:
    return all(np.all(value == declared.parameters[name].default) for name, value in values.items())


def derive_loss(declared: Facts, values: Values) -> Any:
    """The loss at these values. One that varies by row is left free over its span."""
    import derive

    fixed, ranges = {}, {}
    for name, value in values.items():
        if value is None:
            ranges[name] = _exact(declared.parameters[name].range)
        elif np.ptp(value) == 0:
            fixed[name] = float(np.max(value))
        else:
            ranges[name] = _exact(_span(value, declared.parameters[name].range))
    labels, scores = _exact(declared.labels), _exact(declared.scores)
    loss = derive.loss(declared.formula, labels, scores=scores, params=fixed, ranges=ranges)
    if declared.name == declared.formula:
        return loss
    return replace(loss, formula=replace(loss.formula, name=declared.name))


def derive_named(name: str) -> Any:
    import derive

    return derive.loss(name)


@lru_cache(maxsize=128)
def facts_of(loss: Any) -> Mapping[str, Any]:
    """The facts that a parameter can change."""
    return {
        "convexity": loss.convexity.verdict,
        "strict": bool(loss.convexity.strict),
        "curvature": float(loss.curvature.upper),
        "kinks": bool(loss.kinks),
        "jumps": any(kink.kind == "jump" for kink in loss.kinks),
    }


def _span(values: Any, allowed: Domain) -> Domain:
    """A flag keeps its two points: between them the loss need not even be defined."""
    return allowed if allowed.points else Domain(values.min(), values.max(), True, True)


def _exact(domain: Domain) -> Any:
    from derive.formula import domains

    if domain.points is not None:
        return domains.Domain.of(*map(domains.exact, domain.points))
    interval = domains.Domain.between(domain.low, domain.high)
    return replace(interval, low_closed=domain.low_closed, high_closed=domain.high_closed)
