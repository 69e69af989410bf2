"""The cross-entropy of K classes, derived with K, P and N all symbols (M1 to M7)."""

from dataclasses import dataclass
from functools import cached_property

from derive.costs.findings import Finding
from derive.costs.model import catalogued
from derive.costs.multinomial import mean, point, two_classes
from derive.costs.reasoning import derivation
from derive.formula.notation import unicode
from derive.proof.convexity import Convexity
from derive.proof.curvature import Curvature
from derive.proof.steps import Derivation


@dataclass(frozen=True, repr=False)
class MultinomialLoss:
    """What `derive.loss("multinomial")` returns. For two classes, see "softmax"."""

    name = "multinomial"

    @property
    def gradient(self) -> Derivation:
        return mean.gradient()

    @property
    def hessian(self) -> Derivation:
        return mean.hessian()

    @cached_property
    def convexity(self) -> Convexity:
        proof = derivation("Convexity", *point.variance().steps, *mean.convexity().steps)
        reason = "ℓ″ is a covariance matrix. The loss is flat along a shift of all the scores."
        return Convexity("proved", reason, proof, strict=False)

    @cached_property
    def curvature(self) -> Curvature:
        """The least bound on the eigenvalues of ℓ″."""
        steps = (*point.sharpness().steps, *point.curvature().steps)
        c = point.curvature_bound()
        reason = f"The eigenvalues of ℓ″ are at most {unicode(c)}, and come as close as one likes."
        proof = derivation("The least bound on ℓ″", *steps)
        return Curvature(None, "proved", reason, float(c), float(c), c, c, proof=proof)

    @cached_property
    def claims(self) -> tuple[Finding, ...]:
        cross_entropy, softmax = catalogued("cross_entropy"), catalogued("softmax")
        lipschitz = mean.lipschitz().result.constant
        return (
            Finding(
                "M1",
                "The probabilities are positive, add up to 1, and ignore a shift of the scores.",
                (point.probabilities(),),
            ),
            Finding("M2", f"{point.value().result}, if the labels add up to 1.", (point.value(),)),
            Finding("M3", "The gradient comes from the residual p − y.", (self.gradient,)),
            Finding("M4", "The Hessian comes from diag(p) − ppᵀ.", (self.hessian,)),
            Finding(
                "M5",
                "The cost is convex on any data, and flat along the shift.",
                (point.variance(), mean.convexity()),
            ),
            Finding(
                "M6",
                f"The gradient is Lipschitz, with {unicode(self.curvature.bound)} as its factor.",
                (point.curvature(), point.sharpness(), mean.lipschitz(), mean.sure_descent()),
                "The factor cannot be lowered. L itself is an upper bound for given data.",
                values={"curvature": self.curvature.bound, "constant": lipschitz},
            ),
            Finding(
                "M7",
                "K = 2 is binary cross-entropy, and the Softmax cost, at w = w₁ − w₀.",
                (
                    two_classes.same_loss(cross_entropy, softmax),
                    two_classes.same_run(cross_entropy),
                ),
                "G is the multiclass cost, g the two-class one, and D leaves the bias unpenalised.",
            ),
        )

    def __repr__(self) -> str:
        return f"Loss({self.name})"

    def _repr_latex_(self) -> str:
        return point.value().result._repr_latex_()
