"""Choose the input columns, and lay them out as a matrix."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from verify.core import Array
from verify.errors import InputError
from verify.tables.columns import FEW, Column, Kind, kind_of, read_categories, read_numbers
from verify.tables.spelling import DATE_NAME, ID_NAME, SERIAL_NAME
from verify.tables.table import Table, listing, require_size

_SPREADSHEET_DAYS = (10_000, 75_000)  # A spreadsheet counts days from 1900: these are 1927 to 2105.


def read_inputs(
    table: Table, names: Sequence[str], categories: Collection[str], *, requested: bool
) -> tuple[list[Column], list[str]]:
    """The columns fit to be inputs. An unfit one gets a note, or an error if it was `requested`."""
    inputs, notes = [], []
    for name in names:
        kind = kind_of(table, name)
        if name in categories and kind is not Kind.EMPTY:
            inputs.append(read_categories(table, name))
        elif kind not in (Kind.NUMBERS, Kind.WORDS):
            way_in = " To use it as a category, name it in --categories." * (kind is not Kind.EMPTY)
            if requested:
                raise InputError(f"Column {name!r} {kind.value}. Leave it out.{way_in}")
            notes.append(f"Column {name!r} {kind.value}, and is left out.{way_in}")
        elif not requested and (objection := _objection(table.cells[name], kind)):
            notes.append(
                f"Column {name!r} {objection}, and is left out. To use it, name it in --columns."
            )
        elif kind is Kind.WORDS:
            inputs.append(read_categories(table, name))
        else:
            way_out = "If the column is no measurement, name it in --categories or --ignore."
            inputs.append(read_numbers(table, name, way_out))
            if not requested and (likeness := _likeness(inputs[-1])):
                notes.append(
                    f"Column {name!r} is used as a number, though it looks like {likeness}. "
                    "To leave it out, name it in --ignore."
                )
    return inputs, notes


def design_matrix(inputs: Sequence[Column], rows: int) -> tuple[Array, tuple[str, ...], list[str]]:
    """X, its columns' names, and notes. A category has an indicator for all but its first level."""
    names, notes = [], []
    for column in inputs:
        if column.levels is None:
            # Results list the bias by that name beside the inputs.
            names.append("bias (column)" if column.name == "bias" else column.name)
            continue
        baseline, *others = column.levels
        names += [f"{column.name}={level}" for level in others]
        notes.append(
            f"Column {column.name!r} is a category: {listing(others)} against {baseline!r}."
            if others
            else f"Column {column.name!r} is {baseline!r} in every row used, and is left out."
        )
    require_size(rows, len(names))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two inputs would both be named {repeated[0]!r}. Rename that column.")
    X, start = np.empty((rows, len(names))), 0
    for column in inputs:
        block = column.values[:, None]
        if column.levels is not None:
            block = block == np.arange(1, len(column.levels))
        X[:, start : start + block.shape[1]] = block
        start += block.shape[1]
    return X, tuple(names), notes


def _objection(cells: pd.Series, kind: Kind) -> str | None:
    """Why a column that could be an input should not be one unasked."""
    if (gaps := int(cells.isna().sum())) > len(cells) / 2:
        return f"has no value in {gaps:,} of {len(cells):,} rows"
    return "looks like an identifier" if _is_identifier(cells, kind) else None


def _is_identifier(cells: pd.Series, kind: Kind) -> bool:
    """The values alone cannot tell, since a true input may be 1, 2, 3, …"""
    name = str(cells.name)
    is_called_id = bool(ID_NAME.fullmatch(name))
    if kind is Kind.WORDS:
        return is_called_id
    if not (is_called_id or SERIAL_NAME.fullmatch(name)):
        return False
    numbers = pd.to_numeric(cells, errors="coerce").dropna()
    is_whole = bool((numbers.round() == numbers).all())
    return is_whole and (is_called_id or numbers.is_unique)


def _likeness(column: Column) -> str | None:
    """What a column of numbers may be, other than a measurement."""
    known = column.values[~np.isnan(column.values)]
    first_day, last_day = _SPREADSHEET_DAYS
    if DATE_NAME.search(column.name) and first_day < known.min() and known.max() < last_day:
        return "dates"
    if len(known) < FEW or (known[:FEW] % 1).any():
        return None
    if known.min() > 1900_00_00 and known.max() < 2100_00_00:
        days = pd.to_datetime(
            pd.unique(known).astype(int).astype(str), format="%Y%m%d", errors="coerce"
        )
        if days.notna().all():
            return "dates"
    if np.ptp(known) == len(known) - 1 and pd.Index(known).is_unique:
        return "a row number"
    return None
