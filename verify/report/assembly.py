"""Run the property tests, and gather the sections of a report."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from verify.core import Multinomial
from verify.properties import check
from verify.report.document import Document, Listing, Section, paragraph
from verify.report.multiclass import multiclass_report
from verify.report.scalar import scalar_report
from verify.tables import Dataset


def build_report(
    loss: Any,
    functions: Any,
    data: Dataset | None = None,
    *,
    command: str,
    examples: int,
    seed: int,
    progress: Callable[[str], object] = lambda stage: None,
) -> Document:
    """With no `data`, the examples use built-in data. `command` is what reproduces the report."""
    checks = check(
        loss,
        examples=examples,
        seed=seed,
        functions=functions,
        progress=lambda name, *_: progress(f"testing {name}"),
    )
    progress("deriving, training and drawing")
    outline: Any = multiclass_report if isinstance(functions, Multinomial) else scalar_report
    document = outline(loss, functions, checks, data)
    credit = paragraph("All of the above was computed by lossproof {}, with:", version("lossproof"))
    closing = Section(
        "Reproducing this report", [credit, Listing(command, "shell")], {"command": command}
    )
    return replace(document, sections=[*document.sections, closing])
