"""A model fitted to a table, as JSON, for the terminal, and as a file of predictions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from verify.core import Array, Problem
from verify.core.arrays import spans
from verify.tables import Dataset
from verify.training import Run

_STYLES = {"converged": "green", "step limit": "yellow", "no minimum": "yellow", "diverged": "red"}
# A spreadsheet runs a cell that starts like this as a formula, unless it is a plain number.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@]")


@dataclass(frozen=True, eq=False)
class Fit:
    data: Dataset
    problem: Problem
    run: Run

    def to_json(self) -> dict[str, Any]:
        data, run, classes = self.data, self.run, self.data.classes
        weights = run.weights.tolist()
        if self._is_multiclass:
            weights = [dict(zip(classes, row, strict=True)) for row in weights]
        return {
            "status": run.status,
            "message": run.message,
            "loss": self._functions.name,
            "target": data.target,
            "classes": classes,
            "positive_class": classes[1] if len(classes) == 2 else None,
            "rows_read": data.rows_read,
            "rows_used": data.rows_used,
            "weights": dict(zip(self._names, weights, strict=True)),
            "cost": run.cost,
            **self._errors,
            "lipschitz": self._lipschitz,
            "l2": self.problem.l2,
            "steps": run.steps,
            "separating": [data.names[j] for j in run.separating],
            "redundant": [data.names[j] for j in run.redundant],
            "notes": [*data.notes, *run.notes],
        }

    def display(self, out: Path | None) -> Group:
        data, run = self.data, self.run
        facts = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
        facts.add_row(
            "loss", self._functions.name + f", l2 = {self.problem.l2:g}" * bool(self.problem.l2)
        )
        facts.add_row("rows", f"{data.rows_used:,} of {data.rows_read:,}")
        facts.add_row("cost", f"{run.cost:.10g}")
        facts.add_row("errors", self._errors_in_words())
        facts.add_row(
            "L", f"{self._lipschitz:.11g}" if self._lipschitz < np.inf else "no finite bound"
        )
        facts.add_row("status", Text(run.status, _STYLES[run.status]))
        written = [f"Predictions are in {out}."] if out else []
        return Group(
            *data.notes, *self._weight_tables(), facts, "", run.message, *run.notes, *written
        )

    def predictions_csv(self) -> str:
        """A line for each row that was used. The headings are fixed, so none can clash."""
        data, classes = self.data, np.array([_as_text(name) for name in self.data.classes])
        z = self.problem.scores(self.run.weights)
        columns: dict[str, Any] = {
            "line": data.lines,
            "actual": data.y,
            "prediction": self._predictions,
        }
        if data.classes:
            for name in ("actual", "prediction"):
                columns[name] = classes[self._class_index(columns[name])]
        if self._is_multiclass:
            headings = [f"probability of {name}" for name in data.classes]
            columns |= dict(zip(headings, self._functions.response(z).T, strict=True))
        else:
            columns["score"] = z
            if data.classes and self._functions.has_response:
                columns[f"probability of {data.classes[1]}"] = self._functions.response(z).clip(
                    0, 1
                )
        return pd.DataFrame(columns).to_csv(index=False, lineterminator="\r\n")

    @property
    def _functions(self) -> Any:
        return self.problem.functions

    @property
    def _is_multiclass(self) -> bool:
        return self.run.weights.ndim == 2

    @property
    def _names(self) -> list[str]:
        return ["bias"] * self.problem.bias + list(self.data.names)

    @cached_property
    def _lipschitz(self) -> float:
        return self.problem.lipschitz()

    @cached_property
    def _predictions(self) -> Array:
        functions, w = self._functions, self.run.weights
        if not self.data.classes and functions.has_response:  # Proportions are not rounded.
            return functions.response(self.problem.scores(w))
        return functions.predict(w, self.data.X, bias=self.problem.bias)

    @cached_property
    def _errors(self) -> dict[str, float]:
        misses = self._predictions - self.data.y
        shares = self.problem.sample.shares()
        if self.data.classes:
            return {"errors": int(np.count_nonzero(misses)), "error_rate": shares @ (misses != 0)}
        return {
            "mean_absolute_error": shares @ abs(misses),
            "root_mean_square_error": np.hypot.reduce(np.sqrt(shares) * abs(misses)),
        }

    def _errors_in_words(self) -> str:
        errors = self._errors
        if not self.data.classes:
            return ", ".join(
                f"{name.replace('_', ' ')} {size:.6g}" for name, size in errors.items()
            )
        weighted = " by weight" * (self.data.sample_weight is not None)
        return f"{errors['errors']:,} misclassified ({errors['error_rate']:.1%}{weighted})"

    def _class_index(self, labels: Array) -> NDArray[np.intp]:
        return (labels if self._is_multiclass else labels == self.data.y.max()).astype(int)

    def _weight_tables(self) -> Iterator[Table]:
        """A few classes at a time, so that no number is broken in a narrow window."""
        headings = self.data.classes if self._is_multiclass else ("weight",)
        weights = self.run.weights.reshape(-1, len(headings))
        for part in spans(len(headings), 3):
            columns = (
                Column(Text(name), justify="right", overflow="fold", no_wrap=len(name) < 16)
                for name in headings[part]
            )
            table = Table(
                Column("input", overflow="fold"), *columns, box=box.SIMPLE, pad_edge=False
            )
            for name, row in zip(self._names, weights[:, part], strict=True):
                table.add_row(Text(name), *(f"{weight:.9g}" for weight in row))
            yield table


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell
