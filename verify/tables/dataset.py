"""Read a file as a data set for a loss."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from verify.core import Array, Domain
from verify.errors import InputError
from verify.tables.columns import Column, read_numbers
from verify.tables.delimited import Layout, read_delimited
from verify.tables.inputs import design_matrix, read_inputs
from verify.tables.labels import encode_labels, read_target
from verify.tables.parquet import read_parquet
from verify.tables.rows import complete_rows, refuse_totals
from verify.tables.table import Table, listing

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\x9b]")


@dataclass(frozen=True, eq=False)
class Dataset:
    """The complete rows of a table, as arrays. `notes` says what was decided on the way."""

    X: Array
    y: Array
    sample_weight: Array | None
    parameters: Mapping[str, Array]
    names: tuple[str, ...]  # Of the columns of X.
    target: str
    classes: tuple[str, ...]  # In the order of their labels; none for a numeric target.
    rows: NDArray[np.intp]  # Each point's place among the file's rows of data, from 0.
    lines: NDArray[np.int64]  # Each point's line in the file, from 1.
    rows_read: int
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        # These are printed, and a terminal would obey an escape sequence in one.
        for text in (self.target, *self.names, *self.classes):
            if _CONTROL.search(text):
                raise InputError(f"{text!r} holds a control character. Remove it from the file.")

    @property
    def rows_used(self) -> int:
        return len(self.y)


def class_indices(labels: Array) -> NDArray[np.intp]:
    """Places in `Dataset.classes`. The first class has the label −1 or 0, and the next has 1."""
    return labels.clip(0).astype(np.intp)


def read_dataset(
    path: str | Path,
    target: str | None = None,
    *,
    labels: Domain | None = None,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    weights: str | None = None,
    per_row: Sequence[str] = (),
    positive: str | None = None,
    layout: Layout = "rows",
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Dataset:
    """Read a CSV or Parquet file. What can be read in two ways raises `InputError`.

    `labels` is the label domain of the loss, `f.declared.labels`. Two classes get its two labels.
    Without it, or with more than two classes, they are numbered from 0. `per_row` names columns
    that hold a parameter of the loss. The other arguments are the options of `lossproof train`.
    """
    table = _read_table(Path(path), target, layout, separator, decimal, encoding)
    if target is None and layout == "rows":
        raise InputError(f"Name the column to predict with --target: {listing(table.names, 30)}.")
    target = table.find(target or table.names[-1])
    categories = [table.find(name) for name in categories]
    outcome = read_target(table, target, labels, categorical=target in categories)
    weight = None if weights is None else _read_weights(table, table.find(weights))
    parameters = {name: read_numbers(table, table.find(name)) for name in per_row}
    reserved = [outcome, *parameters.values(), *([weight] if weight else [])]
    names = _input_names(table, target, columns, categories, ignore, {c.name for c in reserved})
    inputs, input_notes = read_inputs(table, names, categories, requested=bool(columns))

    used = [*reserved, *inputs]
    refuse_totals(table, used)
    rows, row_notes = complete_rows(table, used)
    encoded = encode_labels(table, rows, outcome.at(rows), labels, positive)
    X, x_names, matrix_notes = design_matrix([column.at(rows) for column in inputs], len(rows))
    if not x_names:
        raise InputError(" ".join(["No column can be an input.", *input_notes, *matrix_notes]))
    spellings = [note for column in used for note in column.notes]
    return Dataset(
        X=X,
        y=encoded.y,
        sample_weight=weight.values[rows] if weight else None,
        parameters={name: column.values[rows] for name, column in parameters.items()},
        names=x_names,
        target=target,
        classes=encoded.classes,
        rows=rows,
        lines=table.lines[rows],
        rows_read=len(table.lines),
        notes=(*table.notes, *encoded.notes, *input_notes, *matrix_notes, *spellings, *row_notes),
    )


def _read_table(
    path: Path,
    target: str | None,
    layout: Layout,
    separator: str | None,
    decimal: str | None,
    encoding: str,
) -> Table:
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        raise InputError(f"{path} is a workbook. Save the sheet as CSV UTF-8.")
    try:
        if suffix not in PARQUET_SUFFIXES:
            return read_delimited(path, target, layout, separator, decimal, encoding)
        if layout != "rows":
            raise InputError("A Parquet file has one point per row. Leave out --layout.")
        return read_parquet(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def _read_weights(table: Table, name: str) -> Column:
    column = read_numbers(table, name)
    negative = column.values < 0
    if negative.any():
        row = int(negative.argmax())
        raise InputError(
            f"{table.place(row, name)}: the weight {column.values[row]:g} is negative. "
            "Weights must be 0 or more."
        )
    return column


def _input_names(
    table: Table,
    target: str,
    columns: Sequence[str],
    categories: Sequence[str],
    ignore: Sequence[str],
    reserved: Collection[str],
) -> list[str]:
    """The columns asked for, or else all that are not `reserved` for another use."""
    chosen = [table.find(name) for name in columns]
    if target in chosen:
        raise InputError(f"{target!r} is the target. Take it out of --columns.")
    candidates = categories if chosen else table.names
    others = [name for name in candidates if name not in reserved]
    ignored = {table.find(name) for name in ignore}
    return [name for name in dict.fromkeys(chosen + others) if name not in ignored]
