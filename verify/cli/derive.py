"""`lossproof derive LOSS`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

import derive
from verify.cli.options import add_loss_options, loss_from
from verify.cli.outcome import Outcome, Status


class _Fact(NamedTuple):
    key: str
    data: object  # under that key in the JSON
    heading: str
    words: object  # beside that heading in the terminal


def configure(parser: ArgumentParser) -> None:
    add_loss_options(parser)
    parser.add_argument("--steps", action="store_true", help="show every step, with its reason")


def run(arguments: Namespace) -> Outcome:
    from rich.console import Group
    from rich.table import Table

    loss = loss_from(arguments)
    facts = list(_facts(loss))
    summary = Table.grid(padding=(0, 2))
    summary.add_column(style="bold", no_wrap=True)
    summary.add_column(overflow="fold")
    for fact in facts:
        summary.add_row(fact.heading, str(fact.words))
    data = {"loss": loss.name} | {fact.key: fact.data for fact in facts}
    proofs = [loss.gradient, loss.hessian, loss.convexity.proof, loss.curvature.proof]
    steps = [f"\n{proof}" for proof in proofs if proof and arguments.steps]
    is_settled = "unknown" not in (loss.convexity.verdict, loss.curvature.verdict)
    return Outcome(data, Group(summary, *steps), Status.DONE if is_settled else Status.UNKNOWN)


def _facts(loss: Any) -> Iterator[_Fact]:
    from derive.formula.notation import unicode
    from derive.proof.indexed.display import shown

    has_one_score = isinstance(loss, derive.Loss)
    if has_one_score:
        yield from _pointwise_facts(loss)
    legend = ", where sₚ is ℓ″ at point p" if has_one_score else ""
    for key, derivation, note in (
        ("gradient", loss.gradient, ""),
        ("hessian", loss.hessian, legend),
    ):
        data = {"result": str(derivation.result), "steps": derivation.to_json()}
        yield _Fact(key, data, key.title(), f"{derivation.result}{note}")
    convexity, curvature = loss.convexity, loss.curvature
    words = f"{convexity.verdict}. {convexity.reason}"
    yield _Fact("convexity", convexity.to_json(), "Convex", words)
    yield _Fact("curvature", curvature.to_json(), "Curvature", curvature)
    for claim in loss.claims:
        if "constant" in claim.values:
            constant = unicode(shown(claim.values["constant"]))
            kind = "tight" if claim.values.get("tight") else "an upper bound"
            yield _Fact("lipschitz", constant, "Lipschitz", f"L = {constant} ({kind})")
    if has_one_score:
        yield _Fact("meaning", loss.meaning.to_json(), "Scores", loss.meaning)


def _pointwise_facts(loss: "derive.Loss") -> Iterator[_Fact]:
    from derive.formula.notation import plain, unicode
    from derive.proof.wording import assignments, conditions, text

    formula, first, second = loss.formula, loss.gradient.pointwise, loss.hessian.pointwise
    given = [" with ", *assignments(formula.values)] if formula.values else []
    words = text([formula.general, *conditions(formula.region, formula.general), *given])
    yield _Fact("formula", plain(formula.expression), "ℓ", words)
    yield _Fact("derivative", plain(first), "ℓ′", unicode(first))
    yield _Fact("second_derivative", plain(second), "ℓ″", unicode(second))
    if caveat := loss.hessian.caveat:
        yield _Fact("caveat", caveat, "", f"These hold {caveat}.")
    if kinks := list(dict.fromkeys(map(str, loss.kinks))):
        yield _Fact("kinks", kinks, "Kinks", ", ".join(kinks))
