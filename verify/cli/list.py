"""`lossproof list`"""

from argparse import ArgumentParser, Namespace
from typing import Any

from derive.catalogue import CATALOGUE, MULTICLASS, MULTICLASS_ENTRY
from verify.cli.outcome import Outcome, console

_FOOTNOTE = (
    "Curvature is sup |ℓ″|, at the default parameters. softmax is the two-class Softmax cost, "
    "also called the logistic loss; K classes are multinomial."
)
_CONVEX = {"proved": "yes", "refuted": "no", "unknown": "unknown"}
_ROOM_FOR_FACTS, _ROOM_FOR_USES = 72, 110


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--formulas", action="store_true", help="show formulas in place of uses")


def run(arguments: Namespace) -> Outcome:
    from rich.console import Group
    from rich.padding import Padding
    from rich.table import Table

    rows, width = _rows(), console().width
    last = "formula" if arguments.formulas else "use"
    is_wide = width >= _ROOM_FOR_USES
    table = Table("loss", "labels", "convex", "curvature", *[last] * is_wide, box=None)
    paragraphs: list[Any] = []
    for row in rows:
        defaults = ", ".join(f"{name}={value:g}" for name, value in row["parameters"].items())
        name = f"{row['name']}({defaults})" if defaults else row["name"]
        facts = row["labels"], _CONVEX[row["convexity"]], f"{row['curvature']:.4g}"
        table.add_row(name, *facts, *[row[last]] * is_wide)
        summary = "labels {}; convex {}; curvature {}".format(*facts)
        paragraphs += [name, Padding(f"{row[last]}\n{summary}", (0, 0, 0, 2))]
    fits = is_wide or (width >= _ROOM_FOR_FACTS and not arguments.formulas)
    return Outcome(rows, Group(*([table] if fits else paragraphs), "", _FOOTNOTE))


def _rows() -> list[dict[str, Any]]:
    """The facts are those that were derived when the catalogue's source was generated."""
    from verify import losses

    rows = []
    for name, entry in {**CATALOGUE, MULTICLASS: MULTICLASS_ENTRY}.items():
        facts = getattr(losses, name).facts
        rows.append(
            {
                "name": name,
                "formula": entry.formula,
                "labels": entry.labels,
                "parameters": {key: spec.default for key, spec in entry.parameters.items()},
                "convexity": facts.convexity,
                "curvature": facts.curvature,
                "use": entry.use,
            }
        )
    return rows
