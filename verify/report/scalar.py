"""The outline of a report on a loss of one score."""

from collections.abc import Iterator

from derive.analysis import Loss
from derive.catalogue import CATALOGUE
from derive.costs.model import catalogued
from derive.costs.softmax_claims import claims
from verify.core import Functions
from verify.errors import InputError
from verify.properties import Checks
from verify.properties.subject import subjects
from verify.report.document import (
    Block,
    Document,
    Paragraph,
    Section,
    code,
    paragraph,
    prose,
    verdict,
)
from verify.report.examples.errors import measure_errors, probe_scores
from verify.report.examples.samples import samples_for
from verify.report.examples.study import Study
from verify.report.sections import loss as about
from verify.report.sections import verdicts
from verify.report.sections.code import code_section
from verify.report.sections.descent import descent_section, race_section
from verify.report.sections.fit import describe_data, fit_section
from verify.report.sections.fit_pictures import fit_pictures
from verify.report.sections.proofs import ProofWriter
from verify.report.sections.properties import properties_section
from verify.report.sections.rivals import rivals_section
from verify.report.wording import typeset
from verify.tables import Dataset


def scalar_report(loss: Loss, f: Functions, checks: Checks, data: Dataset | None) -> Document:
    # Plots need numbers, so free parameters take the first values that the property tests use.
    specimen = subjects(loss, f)[0]
    setting = ", with " + ", ".join(f"{k} = {v:g}" for k, v in specimen.values.items())
    setting *= bool(specimen.values)
    labels = about.typical_labels(loss)
    scores = probe_scores(loss.formula)
    generated = [getattr(specimen.functions, name)(scores, labels[0]) for name in about.ORDERS]
    errors = measure_errors(specimen.loss.formula, scores, labels[0], generated)
    shape = about.shape_figure(specimen.functions, labels, setting)
    rows, theory = _softmax_theory(loss, shape) if _is_softmax(loss) else _theory(loss, f, shape)
    if data is None:
        line, plane = samples_for(loss.formula.labels)
        studies = {
            f"Example 1: one input{setting}": Study("one-input", specimen.functions, line),
            f"Example 2: two inputs{setting}": Study("two-inputs", specimen.functions, plane),
        }
    else:
        studies = {f"Predicting {data.target}": Study("data", f, data)}
    legend = prose(r", where $s_p$ is $\ell''$ at point $p$.")
    sections = [
        verdicts.verdicts_section(loss, [*rows, *verdicts.test_rows(errors, checks)], legend),
        *theory,
        code_section(f, errors, f"for y = {labels[0]:g}{setting}"),
        properties_section(checks),
        *(Section(title, list(_example(loss, study))) for title, study in studies.items()),
    ]
    return Document(_title(loss), _lead(loss), sections)


def _is_softmax(loss: Loss) -> bool:
    """However it was named or typed: the course material is about this very formula."""
    formula, softmax = loss.formula, catalogued("softmax")
    return (formula.expression, formula.region) == (softmax.expression, softmax.region)


def _title(loss: Loss) -> str:
    if _is_softmax(loss):
        return "The Softmax cost"
    name = loss.formula.name
    return f"The {name.replace('_', ' ')} loss" if name else "A loss, derived and verified"


def _lead(loss: Loss) -> list[Block]:
    name = "softmax" if _is_softmax(loss) else loss.formula.name
    use = (
        Paragraph(CATALOGUE[name].use)
        if name
        else paragraph("As typed: {}", code(loss.formula.text))
    )
    return [use, *about.definition(loss), about.notation()]


def _softmax_theory(loss: Loss, shape: Block) -> tuple[list[verdicts.Row], list[Section]]:
    proofs = ProofWriter()
    true, false = ([c for c in claims() if c.verdict == kind] for kind in ("proved", "refuted"))
    rows = [
        *verdicts.lipschitz_row(true),
        [verdict(loss.meaning.verdict), "What a score means", typeset(loss.meaning.reason)],
        verdicts.findings_row("The derivation", true),
        verdicts.findings_row("Five claims in print", false),
    ]
    warning = Paragraph("Each of these can be found in course material, and each is false.")
    return rows, [
        Section("The derivation", [shape, *map(proofs.finding, true)]),
        Section("Claims in print that are false", [warning, *map(proofs.finding, false)]),
    ]


def _theory(loss: Loss, f: Functions, shape: Block) -> tuple[list[verdicts.Row], list[Section]]:
    proofs, meaning = ProofWriter(), loss.meaning
    findings = loss.claims
    rows = verdicts.lipschitz_row(findings)
    if meaning.expression is not None:
        rows.append([verdict(meaning.verdict), "What a score means", typeset(meaning.reason)])
    derivatives: list[Block] = [
        Section(each.title, proofs.derivation(each)) for each in (loss.gradient, loss.hessian)
    ]
    of_loss = [
        about.convexity_section(loss, f, proofs),
        about.curvature_section(loss, proofs),
        about.meaning_section(loss, proofs),
    ]
    sections = [
        Section("The derivatives", [shape, *derivatives]),
        Section("The loss", [*of_loss]),
    ]
    if findings:
        sections.append(Section("The cost", [*map(proofs.finding, findings)]))
    return rows, sections


def _example(loss: Loss, study: Study[Functions]) -> Iterator[Block]:
    yield from describe_data(study)
    on_a_line = len(study.data.names) == 1
    if on_a_line and study.data.classes:
        yield rivals_section(study, _title(loss))
    try:
        pictures = fit_pictures(study)
    except InputError as refusal:
        yield Paragraph(str(refusal))
        return
    yield fit_section(study, pictures)
    yield descent_section(study)
    if not on_a_line:
        yield race_section(study, misprint=_is_softmax(loss))
