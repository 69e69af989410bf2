"""What a loss's convexity and curvature mean for its cost."""

from sympy import S

from derive.costs.derivatives import derivative_of_loss, gradient, hessian
from derive.costs.findings import Finding
from derive.costs.model import ALONG, OUTER, Cost, at_point, gap_at_point, labels, w
from derive.costs.quadratic_form import QuadraticForm, descent
from derive.costs.reasoning import Setting, derivation, justified, pointwise
from derive.formula.definition import Formula
from derive.formula.domains import REAL
from derive.formula.language import y, z
from derive.proof.checker.sums.meaning import meaning
from derive.proof.checker.sums.signs import is_smooth
from derive.proof.convexity import Convexity
from derive.proof.curvature import Curvature
from derive.proof.indexed.statements import ConvexCost, LeastLipschitzConstant
from derive.proof.indexed.terms import Entry, at, gap, i, j, named, p
from derive.proof.search import prove
from derive.proof.steps import Derivation, Relation, Step

SECONDS_FOR_TIGHTNESS = 2


def cost_findings(
    formula: Formula, convexity: Convexity, curvature: Curvature
) -> tuple[Finding, ...]:
    """Whichever of convexity, a Lipschitz constant and sure descent the cost is proved to have."""
    findings, convex = [], None
    if convexity.verdict == "proved" and convexity.proof:
        curved = convexity.proof.steps[-1]
        plain = cost_convexity(formula, curved)
        findings.append(Finding("C1", "The cost is convex on any data.", (plain,)))
        convex = plain.steps[-1]
    if curvature.proof and curvature.bound is not None:
        curved = curvature.proof.steps[-1]
        plain, weighted = (lipschitz(formula, curved, weighted=each) for each in (False, True))
        findings.append(lipschitz_finding("C2", formula, plain, weighted))
        if formula.scores == REAL and curvature.bound != 0:
            steps = derivation("Steps of length 1/L", *descent(plain.steps[-1], convex))
            findings.append(Finding("C3", "A step of length 1/L never raises the cost.", (steps,)))
    return tuple(findings)


def cost_convexity(formula: Formula, curved: Step, *, weighted: bool = False) -> Derivation:
    """`curved` proves the loss convex."""
    form = form_of(formula, weighted=weighted)
    cost, steps = form.cost, rayleigh_steps(form, *_bound_on_loss(formula, curved, ">="))
    if _is_smooth(cost):
        return derivation(_title("Convexity", cost), *steps, form.convex(steps[-1]))
    claim = ConvexCost(cost.value, cost.weights, cost.setting.given)
    note = (
        "So g is convex on any data, at seams too: each term is a convex loss of a score that is "
        "linear in the weights."
    )
    convex = justified(claim, "convex composition", (curved,), note=note)
    return derivation(_title("Convexity", cost), *steps, convex)


def rayleigh_steps(form: QuadraticForm, *loss_at_least_zero: Step) -> list[Step]:
    """From ℓ″ ≥ 0, which is the last of the given steps, to vᵀ∇²g v ≥ 0."""
    share = _bound_on_share(form, loss_at_least_zero[-1])
    return [form.expanded, *loss_at_least_zero, share, form.at_least_zero(share)]


def lipschitz(formula: Formula, curved: Step, *, weighted: bool = False) -> Derivation:
    """`curved` proves −c ≤ ℓ″ ≤ c."""
    form, c = form_of(formula, weighted=weighted), S(curved.claim.high)
    at_least_zero = pointwise(c, ">=", 0, "", dict(formula.ranges))
    steps, bounds = [form.expanded, form.rayleigh], []
    for op in ("<=", ">="):
        of_loss = _bound_on_loss(formula, curved, op)
        share = _bound_on_share(form, of_loss[-1])
        bounds.append(form.bounded(share, at_least_zero))
        steps += [share, bounds[-1]]
    return derivation(
        _title("The Lipschitz constant", form.cost), *steps, form.lipschitz(c, *bounds, curved)
    )


def lipschitz_above_zero(form: QuadraticForm, of_loss: Step, at_least_zero: Step) -> Derivation:
    """For a smooth convex cost, from ℓ″ ≤ c."""
    c, share = of_loss.claim.right, _bound_on_share(form, of_loss)
    upper = form.bounded(share, pointwise(c, ">=", 0, ""))
    steps = (share, form.rayleigh, upper, form.lipschitz(c, upper, at_least_zero))
    return derivation(_title("The Lipschitz constant", form.cost), *steps)


def lipschitz_finding(
    label: str, formula: Formula, plain: Derivation, weighted: Derivation
) -> Finding:
    least = tightness(formula, plain.steps[-1])
    title = "The gradient is Lipschitz" + (", and no smaller constant works." if least else ".")
    caveat = "With a ridge, L" if least else "L"
    note = f"{caveat} is an upper bound: a smaller constant may work too."
    first, second = gradient(formula, weighted=True), hessian(formula, weighted=True)
    steps = (first.steps[1], first.steps[-1], second.steps[-1], *weighted.steps[-4:])
    weighted = derivation("With sample weights and a ridge", *steps)
    derivations = (plain, least, weighted) if least else (plain, weighted)
    values = {"constant": plain.result.constant, "tight": bool(least)}
    return Finding(label, title, derivations, note, values=values)


def tightness(formula: Formula, lipschitz: Step) -> Derivation | None:
    """A proof that no smaller constant works, if ℓ″ is at its largest when every score is 0."""
    form, second = form_of(formula), hessian(formula)
    cost, constant = form.cost, lipschitz.claim.constant
    factor = constant / form.constant(S.One) * cost.scale
    if formula.scores != REAL or not _is_smooth(cost):
        return None
    region = {y: formula.labels, **formula.ranges}
    at_zero = Relation(second.pointwise.xreplace({z: S.Zero}), "=", factor / cost.scale, region)
    if not (largest := prove(at_zero, seconds=SECONDS_FOR_TIGHTNESS)):
        return None
    attained = cost.setting.on({w[i]: 0}).step(
        named("∇²g(0)", second.result.left),
        "=",
        factor * Entry(form.gram, i, j),
        "At w = 0 every score is 0, where ℓ″ is largest for every label.",
        second.of_cost,
        largest,
        by=gap(0) + cost.mean(gap(1, {y: labels[p]}) * OUTER),
    )
    claim = LeastLipschitzConstant(cost.value, cost.weights, cost.setting.given, constant)
    note = "L is an eigenvalue of that Hessian, so no smaller constant works."
    least = justified(claim, "attained Hessian", (lipschitz, attained), (factor, form.gram), note)
    return derivation("No smaller constant works", attained, least)


def form_of(formula: Formula, *, weighted: bool = False) -> QuadraticForm:
    second = hessian(formula, weighted=weighted)
    share = named("sₚ", at_point(second.pointwise)) * ALONG**2
    return QuadraticForm(Cost.of(formula, weighted=weighted), second.of_cost, share)


def _bound_on_loss(formula: Formula, curved: Step, op: str) -> tuple[Step, Step]:
    """One of the bounds in `curved`, said first of ℓ″ and then of the formula for it."""
    here, second = Setting(tuple(formula.region.items())), hessian(formula)
    bound = at(S(curved.claim.high if op == "<=" else curved.claim.low))
    claim = here.claim(derivative_of_loss(formula, 2), op, bound)
    known = justified(claim, "curvature of the loss", (curved,), note="As proved of the loss.")
    note = "The same, with ℓ″ written out."
    premises = (known, second.of_loss)
    return known, here.step(at(second.pointwise), op, bound, note, *premises, by=gap(0) - gap(1))


def _bound_on_share(form: QuadraticForm, of_loss: Step) -> Step:
    op, bound = of_loss.claim.op, of_loss.claim.right
    note = "Multiply the bound on ℓ″ at point p by a square."
    by = gap_at_point(0) * ALONG**2
    return form.cost.setting.step(form.share, op, bound * ALONG**2, note, of_loss, by=by)


def _is_smooth(cost: Cost) -> bool:
    return is_smooth(meaning(cost.value), cost.setting.given)


def _title(subject: str, cost: Cost) -> str:
    return subject + ", with sample weights and a ridge" * cost.weighted
