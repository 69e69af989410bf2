"""`lossproof derive LOSS`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from verify.cli.options import add_loss_options, loss_from
from verify.cli.outcome import Outcome, Status


def configure(parser: ArgumentParser) -> None:
    add_loss_options(parser)
    parser.add_argument("--steps", action="store_true", help="show every step, with its reason")


def run(arguments: Namespace) -> Outcome:
    from rich.console import Group
    from rich.table import Table

    loss = loss_from(arguments)
    summary = Table.grid(padding=(0, 2))
    summary.add_column(style="bold", no_wrap=True)
    summary.add_column(overflow="fold")
    data: dict[str, Any] = {"loss": loss.name}
    for key, heading, words, value in _facts(loss):
        summary.add_row(heading, str(words))
        data[key] = value
    proofs = [loss.gradient, loss.hessian, loss.convexity.proof, loss.curvature.proof]
    steps = [f"\n{proof}" for proof in proofs if proof and arguments.steps]
    is_settled = "unknown" not in (loss.convexity.verdict, loss.curvature.verdict)
    return Outcome(data, Group(summary, *steps), Status.DONE if is_settled else Status.UNKNOWN)


def _facts(loss: Any) -> Iterator[tuple[str, str, Any, Any]]:
    """Each fact's JSON key, its heading, its words and its data."""
    from derive import Loss
    from derive.formula.notation import plain, unicode
    from derive.proof.indexed.display import shown
    from derive.proof.wording import assignments, conditions, text

    if is_scalar := isinstance(loss, Loss):
        formula = loss.formula
        given = [" with ", *assignments(formula.values)] if formula.values else []
        words = [formula.general, *conditions(formula.region, formula.general), *given]
        yield "formula", "ℓ", text(words), plain(formula.expression)
        for key, heading, pointwise in (
            ("derivative", "ℓ′", loss.gradient.pointwise),
            ("second_derivative", "ℓ″", loss.hessian.pointwise),
        ):
            yield key, heading, unicode(pointwise), plain(pointwise)
        if kinks := list(dict.fromkeys(map(str, loss.kinks))):
            yield "kinks", "Except at", ", ".join(kinks), kinks
    for key, heading in (("gradient", "Gradient"), ("hessian", "Hessian")):
        derivation = getattr(loss, key)
        data = {"result": str(derivation.result), "steps": derivation.to_json()}
        legend = ", where sₚ is ℓ″ at point p" if is_scalar and key == "hessian" else ""
        yield key, heading, f"{derivation.result}{legend}", data
    convexity = loss.convexity
    yield "convexity", "Convex", f"{convexity.verdict}. {convexity.reason}", convexity.to_json()
    yield "curvature", "Curvature", loss.curvature, loss.curvature.to_json()
    for claim in loss.claims:
        if "constant" in claim.values:
            constant = unicode(shown(claim.values["constant"]))
            kind = "tight" if claim.values.get("tight") else "an upper bound"
            yield "lipschitz", "Lipschitz", f"L = {constant} ({kind})", constant
    if is_scalar:
        yield "meaning", "Scores", loss.meaning, loss.meaning.to_json()
