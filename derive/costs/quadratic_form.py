"""From bounds on one point's curvature to the convexity and Lipschitz constant of a cost."""

from dataclasses import dataclass
from functools import cached_property

from sympy import Expr, Indexed, MatrixExpr

from derive.costs import derivatives
from derive.costs.model import ALONG, Cost, X, at_point, penalised, v
from derive.costs.reasoning import ALWAYS, derivation, justified
from derive.formula.definition import Formula
from derive.proof.indexed.statements import ConvexCost, Descent, DescentRate, LipschitzGradient
from derive.proof.indexed.terms import (
    Largest,
    curvature_along,
    direction,
    gap,
    i,
    named,
    quadratic_form,
    squared_norm,
    total,
)
from derive.proof.steps import Derivation, Step


@dataclass(frozen=True)
class QuadraticForm:
    """vᵀ∇²g v, to which each point brings its `share`."""

    cost: Cost
    hessian: Step  # ∇²g in sum form
    share: Expr

    @classmethod
    def of(cls, formula: Formula, *, weighted: bool = False) -> "QuadraticForm":
        second = derivatives.hessian(formula, weighted=weighted)
        share = named("sₚ", at_point(second.pointwise)) * ALONG**2
        return cls(Cost.of(formula, weighted=weighted), second.of_cost, share)

    @property
    def value(self) -> Expr:
        return curvature_along(self.cost.value, self.cost.weights)

    @property
    def v(self) -> Indexed:
        return direction(self.cost.weights)

    @property
    def gram(self) -> MatrixExpr:
        return self.cost.spread * X

    @cached_property
    def expanded(self) -> Step:
        cost = self.cost
        right = cost.mean(self.share) + cost.ridge * cost.penalty(self.v)
        note = "Multiply the Hessian on both sides by any direction v."
        by = quadratic_form(gap(0), self.v)
        return cost.setting.step(self.value, "=", right, note, self.hessian, by=by)

    @cached_property
    def rayleigh(self) -> Step:
        bound = Largest(self.gram) * squared_norm(v[i])
        claim = ALWAYS.claim(self.cost.sum(ALONG**2), "<=", bound)
        note = "A symmetric matrix's Rayleigh quotient is at most its largest eigenvalue."
        return justified(claim, "Rayleigh quotient", data=(self.gram,), note=note)

    def at_least_zero(self, each_share: Step) -> Step:
        cost = self.cost
        note = (
            "No term is negative. For an eigenvector v of length 1 this Rayleigh quotient is the "
            "eigenvalue, so no eigenvalue is negative."
        )
        by = gap(0) + cost.mean(gap(1)) + cost.ridge * cost.penalty(self.v)
        return cost.setting.step(self.value, ">=", 0, note, self.expanded, each_share, by=by)

    def convex(self, at_least_zero: Step) -> Step:
        claim = ConvexCost(self.cost.value, self.cost.weights, self.cost.setting.given)
        note = "So g is convex on any data: it is smooth, and its Hessian is positive semidefinite."
        return justified(claim, "second-order condition", (at_least_zero,), note=note)

    def constant(self, curvature: Expr) -> Expr:
        return curvature * self.cost.scale * Largest(self.gram) + self.cost.ridge

    def bounded(self, each_share: Step, curvature: Step) -> Step:
        """From share ≤ c (vᵀx̊ₚ)² and c ≥ 0 comes vᵀ∇²g v ≤ L‖v‖², and likewise from below."""
        cost, op = self.cost, each_share.claim.op
        side = 1 if op == "<=" else -1
        bound = side * self.constant(curvature.claim.left) * squared_norm(self.v)
        each_column = total(gap(2, {v[i]: self.v}), *self.v.indices[1:])
        spare = total((1 - side * penalised[i]) * self.v**2, *self.v.indices)
        by = gap(0) + cost.mean(gap(1)) + side * gap(3) * cost.scale * each_column
        premises = (self.expanded, each_share, self.rayleigh, curvature)
        note = "Bound each term, and then their sum."
        return cost.setting.step(
            self.value, op, bound, note, *premises, by=by - side * cost.ridge * spare
        )

    def lipschitz(self, curvature: Expr, upper: Step, lower: Step, *losses: Step) -> Step:
        cost, constant = self.cost, self.constant(curvature)
        claim = LipschitzGradient(cost.value, cost.weights, cost.setting.given, constant)
        note = "No eigenvalue of any Hessian exceeds L in size, so the gradient is Lipschitz."
        return justified(claim, "bounded Hessian", (upper, lower, *losses), note=note)


def descent(lipschitz: Step, convex: Step | None) -> Derivation:
    """What gradient steps of length 1/L are sure to do."""
    about = vars(lipschitz.claim)
    note = "The descent lemma, a textbook theorem for any Lipschitz gradient."
    steps = [justified(Descent(**about), "descent lemma", (lipschitz,), note=note)]
    if convex:
        note = "The textbook rate for a convex cost, after k such steps, against any weights u."
        steps.append(
            justified(DescentRate(**about), "descent rate", (lipschitz, convex), note=note)
        )
    return derivation("Steps of length 1/L", *steps)
