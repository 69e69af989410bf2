"""A loss, and all that can be derived from it. Each fact is worked out when first asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sympy import Expr

from derive.catalogue import CATALOGUE, MULTICLASS
from derive.costs.bounds import cost_findings
from derive.costs.derivatives import CostDerivative, gradient, hessian
from derive.costs.findings import Finding
from derive.costs.multinomial import MultinomialLoss
from derive.errors import FormulaError, suggestion
from derive.formula.definition import Formula, by_name, define
from derive.formula.domains import NAMED, Domain, exact
from derive.formula.notation import latex, plain
from derive.proof.convexity import Convexity, decide_convexity
from derive.proof.curvature import Curvature, bound_curvature
from derive.proof.definedness import require_defined
from derive.proof.kinks import Kink, find_kinks
from derive.proof.meaning import Meaning, find_meaning


@dataclass(frozen=True)
class Loss:
    """Made by `derive.loss`."""

    formula: Formula

    @property
    def name(self) -> str:
        return self.formula.name or self.formula.text

    @cached_property
    def gradient(self) -> CostDerivative:
        """The gradient of the mean cost, for any number of points and inputs."""
        return gradient(self.formula)

    @cached_property
    def hessian(self) -> CostDerivative:
        return hessian(self.formula)

    @cached_property
    def convexity(self) -> Convexity:
        """Whether the loss is convex in the score, for every label."""
        return decide_convexity(self.formula)

    @cached_property
    def curvature(self) -> Curvature:
        """sup |ℓ″| over all scores and labels."""
        return bound_curvature(self.formula)

    @cached_property
    def kinks(self) -> tuple[Kink, ...]:
        """The places where the loss or its slope jumps."""
        return find_kinks(self.formula)

    @cached_property
    def meaning(self) -> Meaning:
        """The probability, or the label, for which a score is the best answer."""
        return find_meaning(self.formula, self.kinks)

    @cached_property
    def claims(self) -> tuple[Finding, ...]:
        """What follows for the cost on any data: convexity, a Lipschitz constant, sure descent."""
        return cost_findings(self.formula, self.convexity, self.curvature)

    def with_values(self, **params: Any) -> "Loss":
        """The same loss with these parameters fixed."""
        old = self.formula
        values = by_name(old.values) | params
        ranges = {name: span for name, span in by_name(old.ranges).items() if name not in params}
        _check_values(params, by_name(old.ranges) or _catalogue_ranges(old.name))
        return _stated(old.text, old.labels, old.scores, values, ranges, old.name)

    def restricted(self, *, scores: Any = None, labels: Any = None) -> "Loss":
        """The same formula on other scores or labels, where its curvature may be finite."""
        old = self.formula
        values, ranges = by_name(old.values), by_name(old.ranges)
        labels, scores = _domain(labels) or old.labels, _domain(scores) or old.scores
        return _stated(old.text, labels, scores, values, ranges, None)

    def __repr__(self) -> str:
        formula = self.formula
        values = "".join(f", {name} = {plain(value)}" for name, value in formula.values.items())
        return f"Loss({self.name}, y in {formula.labels}{values})"

    def _repr_latex_(self) -> str:
        return rf"$\ell(z, y) = {latex(self.formula.expression)}$"


def loss(
    formula: Any,
    labels: Any = None,
    *,
    params: Mapping[str, Any] | None = None,
    ranges: Mapping[str, Any] | None = None,
    scores: Any = None,
) -> Any:
    """A loss from a catalogue name, a formula in the score z and label y, or a SymPy expression.

    `labels` is "-1,1", "0,1", "unit", "real", "positive", "nonnegative" or (low, high).
    `params` gives parameters their values, and `ranges` leaves them free in a domain.
    `scores=(low, high)` limits the score to an open interval.
    """
    if not isinstance(formula, str | Expr):
        raise FormulaError(
            f"A loss is a name, a formula or a SymPy expression, not {type(formula).__name__}."
        )
    text = formula if isinstance(formula, str) else plain(formula)
    name = text.strip().lower().replace("-", "_").replace(" ", "_")
    params, ranges = by_name(params), by_name(ranges)
    labels, scores = _domain(labels), _domain(scores)
    if name == MULTICLASS:
        if labels or params or ranges or scores:
            raise FormulaError(f"{MULTICLASS} takes no labels, parameters or range of scores.")
        return MultinomialLoss()
    if name in CATALOGUE:
        return _from_catalogue(name, labels, scores, params, ranges)
    if text.strip().isidentifier() and text.strip() != "z":
        raise FormulaError(
            f"The catalogue has no loss {text.strip()[:40]!r}.{_offer(name)} "
            "Run `lossproof list`, or give a formula in z and y."
        )
    return _stated(text, labels, scores, params, ranges, None)


def _offer(name: str) -> str:
    """A near name, or else a loss whose description has that name in it."""
    words = name.replace("_", " ")
    described = (key for key, entry in CATALOGUE.items() if words in entry.use.lower())
    return suggestion(name, [*CATALOGUE, MULTICLASS]) or next(
        (f" Did you mean {key}?" for key in described if len(name) > 3), ""
    )


def _from_catalogue(
    name: str, labels: Any, scores: Any, params: dict[str, Any], ranges: dict[str, Any]
) -> Loss:
    entry = CATALOGUE[name]
    _check_values(params, _catalogue_ranges(name))
    defaults = {key: spec.default for key, spec in entry.parameters.items() if key not in ranges}
    # On other labels or scores it is no longer the catalogue's loss, and does not take its name.
    same = scores is None and Domain.read(labels or entry.labels) == NAMED[entry.labels]
    values = defaults | params
    return _stated(
        entry.formula, labels or entry.labels, scores, values, ranges, name if same else None
    )


def _stated(
    text: str, labels: Any, scores: Any, values: Any, ranges: Any, name: str | None
) -> Loss:
    formula = define(text, labels, scores=scores, values=values, ranges=ranges, name=name)
    require_defined(formula)
    return Loss(formula)


def _catalogue_ranges(name: str | None) -> dict[str, Domain]:
    parameters = CATALOGUE[name].parameters if name else {}
    return {key: Domain.read(spec.range) for key, spec in parameters.items()}


def _check_values(values: Mapping[str, Any], ranges: Mapping[str, Domain]) -> None:
    for name in values.keys() & ranges.keys():
        if exact(values[name]) not in ranges[name]:
            raise FormulaError(f"{name} = {values[name]} is outside its range, {ranges[name]}.")


def _domain(given: Any) -> Domain | None:
    return None if given is None else Domain.read(given)
