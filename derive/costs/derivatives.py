"""The gradient and Hessian of any loss's cost, by differentiating the sum."""

from dataclasses import dataclass
from functools import lru_cache

from sympy import Expr, KroneckerDelta, MatrixExpr

from derive.costs.model import (
    OUTER,
    PENALISED,
    POINT,
    SCORE,
    WEIGHTED_NOTE,
    WEIGHTS,
    Cost,
    X,
    at_point,
    diagonal,
    gap_at_point,
    penalised,
    w,
    x,
)
from derive.costs.reasoning import Setting, collapsed, derivation
from derive.costs.simplification import simplifications
from derive.formula.definition import Formula
from derive.formula.language import branch, unfold, z
from derive.proof.indexed.slopes import slope
from derive.proof.indexed.terms import At, Entry, Partial, at, i, j, named, p, table
from derive.proof.search import prove
from derive.proof.steps import Derivation, Relation, Step

SECONDS_TO_SIMPLIFY = 3


@dataclass(frozen=True)
class CostDerivative(Derivation):
    """Its `result` is the sum form."""

    pointwise: Expr  # ℓ′ or ℓ″ in z and y, away from any seam
    matrix: MatrixExpr
    of_loss: Step  # that `pointwise` is the loss's derivative
    of_cost: Step  # the sum form


@lru_cache(maxsize=64)
def gradient(formula: Formula, *, weighted: bool = False) -> CostDerivative:
    cost = Cost.of(formula, weighted=weighted)
    here, left = cost.setting, named("∇g", Partial(cost.value, w[i]))
    by_weight = cost.definition.diff(w[i])
    of_loss = _of_loss(formula, 1)
    slope_ = _formula_of(of_loss[-1])
    ridge = cost.ridge * named("Dw", penalised[i] * w[i])
    of_cost = here.step(
        *(left, "=", cost.mean(at_point(slope_) * POINT) + ridge),
        "Put that in the sum, and stack the entries into a vector.",
        of_loss[-1],
        by=cost.mean(gap_at_point(0) * POINT),
    )
    column = table("d", at_point(slope_), p)
    matrix = cost.scale * cost.spread * column + cost.ridge * PENALISED * WEIGHTS
    about_cost = WEIGHTED_NOTE if weighted else "The cost is the mean loss over the P points."
    steps = (
        here.step(
            SCORE, "=", SCORE.args[1], "The score of point p, whose inputs have a leading 1."
        ),
        here.step(cost.value, "=", cost.definition, about_cost),
        here.step(left.args[1], "=", by_weight, _chain_rule_note(formula)),
        here.step(left.args[1], "=", collapsed(by_weight), "δ is 1 when n = i and 0 otherwise."),
        *of_loss,
        of_cost,
        here.step(left, "=", Entry(matrix, i, 0), _matrix_note("d holds each point's ℓ′"), of_cost),
    )
    return _derivative("The gradient", steps, slope_, matrix, of_loss[-1], of_cost)


@lru_cache(maxsize=64)
def hessian(formula: Formula, *, weighted: bool = False) -> CostDerivative:
    cost, first = Cost.of(formula, weighted=weighted), gradient(formula, weighted=weighted)
    here, left = cost.setting, named("∇²g", Partial(cost.value, w[i], w[j]))
    entry = first.result.right.xreplace({POINT: x[p, i]})
    note = "Differentiate entry i of the gradient, term by term, in weight j."
    by_weight = here.differentiated(
        first.of_cost, w[j], left.args[1], collapsed(entry.diff(w[j])), note
    )
    of_loss = _of_loss(formula, 2)
    curvature = _formula_of(of_loss[-1])
    s = named("sₚ", at_point(curvature))
    ridge = cost.ridge * named("D", KroneckerDelta(i, j) * penalised[i])
    of_cost = here.step(
        *(left, "=", cost.mean(s * OUTER) + ridge),
        "Put that in the sum, and arrange the entries in a matrix.",
        of_loss[-1],
        by=cost.mean(gap_at_point(0) * OUTER),
    )
    matrix = cost.scale * cost.spread * diagonal("diag(s)", s) * X + cost.ridge * PENALISED
    steps = (
        by_weight,
        *of_loss,
        here.step(s, "=", s.args[1], "Call this s, at point p."),
        of_cost,
        here.step(left, "=", Entry(matrix, i, j), _matrix_note("s holds each point's ℓ″"), of_cost),
    )
    return _derivative("The Hessian", steps, curvature, matrix, of_loss[-1], of_cost)


def has_seams(formula: Formula) -> bool:
    return bool(unfold(formula.expression).has(branch))


def derivative_of_loss(formula: Formula, order: int) -> Expr:
    return named("ℓ" + "′″"[order - 1], Partial(at(formula.expression), *[z] * order))


@lru_cache(maxsize=64)
def _of_loss(formula: Formula, order: int) -> tuple[Step, ...]:
    """ℓ′ or ℓ″ as the chain rule gives it, and then in ever simpler forms."""
    here, left = Setting(tuple(formula.region.items())), derivative_of_loss(formula, order)
    if order == 1:
        form = slope(formula.expression, z)
        steps = [here.step(left, "=", at(form), "The derivative of one point's loss in its score.")]
    else:
        before = _of_loss(formula, 1)[-1]
        form = slope(_formula_of(before), z)
        steps = [here.differentiated(before, z, left, at(form), "Differentiate ℓ′ in the score.")]
    for simpler, note in simplifications(form, formula.labels):
        same = prove(Relation(form, "=", simpler, formula.region), seconds=SECONDS_TO_SIMPLIFY)
        if same is None:
            break
        steps.append(here.step(left, "=", at(simpler), note, steps[-1], same))
        form = simpler
    return tuple(steps)


def _formula_of(step: Step) -> Expr:
    right = step.claim.right
    return right.opened() if isinstance(right, At) else right


def _derivative(
    title: str,
    steps: tuple[Step, ...],
    pointwise: Expr,
    matrix: MatrixExpr,
    of_loss: Step,
    of_cost: Step,
) -> CostDerivative:
    steps = derivation(title, *steps).steps
    return CostDerivative(title, steps, of_cost.claim, pointwise, matrix, of_loss, of_cost)


def _chain_rule_note(formula: Formula) -> str:
    note = "Differentiate the sum term by term, by the chain rule."
    seams = " From here on, no score may sit where the formula changes from one piece to another."
    return note + seams * has_seams(formula)


def _matrix_note(vector: str) -> str:
    return f"The same in matrices: X̊ has a row for each point, and {vector}."
