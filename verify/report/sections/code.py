"""The generated code, and how accurate it is."""

import re

from derive.balls.contract import ULPS
from verify.core import Costs
from verify.report.document import (
    Block,
    Figure,
    Fold,
    Listing,
    Section,
    Table,
    Text,
    paragraph,
    prose,
)
from verify.report.examples.errors import Errors
from verify.report.figures.canvas import THIRD, Frame
from verify.report.figures.lines import plot_errors
from verify.report.sections.pointwise import ORDERS

_LONGEST_OPEN_LISTING = 90


def code_section(f: Costs, errors: Errors, where: Text) -> Section:
    """`where` says at which label the errors were measured."""
    source, slow = _without_facts(f.source), list(f.declared.slow)
    listing = Listing(source, "python")
    lines = source.count("\n")
    speed = "No input takes a slow path."
    if slow:
        speed = f"Where no fast form is accurate it takes a slow, exact path: {'; '.join(slow)}."
    blocks: list[Block] = [
        paragraph(
            "The code is printed from the derived formulas, rewritten where float64 would overflow "
            "or cancel. {}",
            speed,
        ),
        listing if lines <= _LONGEST_OPEN_LISTING else Fold(f"All {lines} lines", [listing]),
        Section("Error, before and after stabilising", _accuracy(errors, where)),
    ]
    results = {"scores": len(errors.scores), "inaccurate": errors.inaccurate, "slow": slow}
    return Section("The generated code", blocks, {"accuracy": results})


def _without_facts(source: str) -> str:
    """The module less its docstring and its table of facts, which the report has already given."""
    return re.sub(r'\A""".*?"""\s*|^FACTS\b.*?^}\n\n?', "", source, flags=re.DOTALL | re.MULTILINE)


def _accuracy(errors: Errors, where: Text) -> list[Block]:
    panels = [
        plot_errors(
            Frame(
                f"error-{name}".replace("_", "-"),
                f"The {name.replace('_', ' ')}",
                ("score z", "error in ulp"),
                THIRD,
            ),
            errors.scores,
            {"as written": before, "stabilised": after},
            ULPS,
        )
        for name, before, after in zip(ORDERS, errors.before, errors.after, strict=True)
    ]
    rows: list[list[Text]] = [
        [name.replace("_", " ").capitalize(), *map(str, counts)]
        for name, counts in errors.inaccurate.items()
    ]
    caption = prose(
        "Error against score, {}. Exact results lie along the bottom; NaN, needless overflow and "
        "the loss of every digit, along the top. The dashed line is {} ulp.",
        where,
        str(ULPS),
    )
    return [
        paragraph(
            "An ulp is the gap between neighbouring floats. The error is the distance from the "
            "exact values, found in ball arithmetic, that the function takes when the score is "
            "moved by its last few digits. **This is tested, not proved.**"
        ),
        Figure(panels, caption),
        Table([f"Inaccurate, of {len(errors.scores)} scores", *ORDERS.values()], rows, "lrrr"),
    ]
