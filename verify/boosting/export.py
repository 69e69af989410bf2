"""Write an objective as one file that does not need lossproof."""

import ast
import inspect
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pprint import pformat
from types import ModuleType
from typing import Literal

from verify.boosting import for_lightgbm, for_xgboost, multiclass, objective, scalar
from verify.boosting.building import facts_for_boosting
from verify.core import Functions
from verify.core.source import load_module
from verify.errors import InputError

Import = ast.Import | ast.ImportFrom

USAGE = "# Import `objective` from this file, and call its `train`, `fit` and `predict`."
LIBRARIES = {
    "xgboost": (for_xgboost, "XGBoostObjective"),
    "lightgbm": (for_lightgbm, "LightGBMObjective"),
}


def objective_source(source: str, library: Literal["xgboost", "lightgbm"]) -> str:
    """`source`, a generated module, followed by the very classes that lossproof itself runs."""
    adapter, name = LIBRARIES[library]
    module = load_module(source)
    if hasattr(module, "second_derivative_diagonal"):
        loss = f"MulticlassLoss({_bundle(module)})"
    else:
        functions = Functions(module)
        facts = facts_for_boosting(functions)
        scalar.ScalarLoss(functions, facts)  # Refuse now what the file would refuse on import.
        loss = f"ScalarLoss(\n{_bundle(module)},\n{pformat(facts, sort_dicts=False)},\n)"
    parts = [
        source,
        inspect.getsource(InputError),
        *map(inspect.getsource, (scalar, multiclass, objective, adapter)),
        f"from math import inf\nfrom types import SimpleNamespace\nobjective = {name}({loss})",
    ]
    docstrings, imports, bodies = zip(*map(_sections, parts), strict=True)
    head = "\n\n".join([docstrings[0], USAGE, _merged(chain(*imports))])
    return "\n\n\n".join([head.strip(), *bodies]) + "\n"


def _bundle(module: ModuleType) -> str:
    names = ("value", "derivative", "second_derivative", "second_derivative_diagonal", "response")
    return f"SimpleNamespace({', '.join(f'{n}={n}' for n in names if hasattr(module, n))})"


def _sections(source: str) -> tuple[str, list[Import], str]:
    """A module's docstring, its imports, and the rest of its text."""
    lines, docstring, imports, end = source.split("\n"), "", [], 0
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports.append(node)
        elif isinstance(node, ast.Expr):
            docstring = "\n".join(lines[: node.end_lineno])
        else:
            break
        end = node.end_lineno or end
    return docstring, imports, "\n".join(lines[end:]).strip()


def _merged(imports: Iterable[Import]) -> str:
    """Each import once, but none from lossproof: what those bring is now in the same file."""
    names: dict[str, set[str]] = defaultdict(set)
    for node in imports:
        origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
        if not origin.startswith("from verify"):
            names[origin] |= set(map(ast.unparse, node.names))
    return "\n".join(f"{key}import {', '.join(sorted(names[key]))}" for key in sorted(names))
