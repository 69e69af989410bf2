"""The answers, ahead of the reasons for them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from derive.balls.contract import ULPS
from derive.costs.findings import Finding
from derive.formula.notation import latex
from derive.proof.indexed.display import shown
from verify.properties import Checks
from verify.report.document import Block, Section, Table, Text, math, paragraph, verdict
from verify.report.examples.errors import Errors
from verify.report.wording import typeset

Row = list[Text]


def verdicts_section(loss: Any, rows: list[Row], legend: Text = "") -> Section:
    """`rows` follow those that every loss has, and `legend` explains the Hessian's letters."""
    convexity, curvature = loss.convexity, loss.curvature
    table = [
        [verdict("proved"), "The gradient", math(loss.gradient.result.latex())],
        [verdict("proved"), "The Hessian", (math(loss.hessian.result.latex()), legend)],
        [verdict(convexity.verdict), "The loss is convex", typeset(convexity.reason)],
        [verdict(curvature.verdict), "The curvature", typeset(curvature.explain())],
        *rows,
    ]
    blocks: list[Block] = [
        Table(["Verdict", "About", "Result"], table, "llp"),
        paragraph(
            "**Proved** means that a checker has replayed every step, for any number of points "
            "and inputs. **Refuted** means that there is a counterexample, confirmed in ball "
            "arithmetic. **Passed** means tested on examples, which proves nothing."
        ),
    ]
    words = {about: word.text for word, about, _ in table}
    summaries = {"convexity": convexity.to_json(), "curvature": curvature.to_json()}
    results = {
        name: {key: value for key, value in summary.items() if key != "proof"}
        for name, summary in summaries.items()
    }
    return Section("Verdicts", blocks, {"loss": loss.name, "verdicts": words, **results})


def lipschitz_row(findings: Sequence[Finding]) -> list[Row]:
    """A row if the findings have a Lipschitz constant, and none if not."""
    return [
        [
            verdict(finding.verdict),
            "The Lipschitz constant",
            (
                math(f"L = {latex(shown(finding.values['constant']))}"),
                ", and no smaller one works."
                if finding.values.get("tight")
                else " is an upper bound.",
            ),
        ]
        for finding in findings
        if "constant" in finding.values
    ]


def findings_row(about: str, findings: Sequence[Finding]) -> Row:
    (shared,) = {finding.verdict for finding in findings}
    return [verdict(shared), about, f"{findings[0].label} to {findings[-1].label}, below."]


def test_rows(errors: Errors, checks: Checks) -> list[Row]:
    missed, before = ((ulp > ULPS).any(axis=0).sum() for ulp in (errors.after, errors.before))
    accuracy = (
        f"Of {len(errors.scores)} scores tried, it is off by more than {ULPS} ulp at "
        f"{missed or 'none'}. The formula as written is off at {before or 'none'}."
    )
    counts = Counter(result.status for result in checks.results)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    return [
        [verdict("failed" if missed else "passed"), "The code is accurate", accuracy],
        [verdict("passed" if checks else "failed"), "The property tests", f"{tally}."],
    ]
