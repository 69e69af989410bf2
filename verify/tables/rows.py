"""Decide which rows of a table are data points."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verify.errors import InputError
from verify.tables.columns import FEW, Column
from verify.tables.spelling import TOTAL
from verify.tables.table import Table, listing


def complete_rows(table: Table, columns: Sequence[Column]) -> tuple[NDArray[np.intp], list[str]]:
    """The rows with a value in every one of `columns`, and a note on the others."""
    gaps = {column.name: np.isnan(column.values) for column in columns}
    incomplete = np.logical_or.reduce(list(gaps.values()))
    causes = ", ".join(f"{name!r} in {gap.sum():,}" for name, gap in gaps.items() if gap.any())
    if incomplete.all():
        raise InputError(
            f"No row is complete. Values are missing for {causes} of {len(incomplete):,} rows. "
            "Leave out the emptiest columns with --ignore."
        )
    note = (
        f"{incomplete.sum():,} of {len(incomplete):,} rows are left out for missing values "
        f"({causes}): {table.line_word}s {listing(table.lines[incomplete], 5)}."
    )
    return np.flatnonzero(~incomplete), [note] if causes else []


def refuse_totals(table: Table, columns: Sequence[Column]) -> None:
    """A spreadsheet's last row may sum up the others, and would pass for one huge point."""
    is_labelled = any(_ends_in_a_total_label(cells) for _, cells in table.cells.items())
    if is_labelled or sum(map(_ends_in_its_sum, columns)) >= 2:
        raise InputError(
            f"{table.line_word.capitalize()} {table.lines[-1]} looks like a summary of the rows "
            "above it, such as their totals, and not like a data point. Delete it."
        )


def _ends_in_a_total_label(cells: pd.Series) -> bool:
    last = cells.iloc[-1]
    if not (isinstance(last, str) and TOTAL.fullmatch(last.strip())):
        return False
    return bool(cells.eq(last).sum() == 1)


def _ends_in_its_sum(column: Column) -> bool:
    above, last = column.values[:-1], column.values[-1]
    if column.levels is not None or last == 0 or np.count_nonzero(above) < FEW / 2:
        return False
    return bool(np.isclose(np.nansum(above), last, atol=0))
