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
    labelled = any(
        isinstance(last := cells.iloc[-1], str)
        and TOTAL.fullmatch(last.strip())
        and cells.eq(last).sum() == 1
        for _, cells in table.cells.items()
    )
    numbers = [c.values for c in columns if c.levels is None and pd.notna(c.values[-1])]
    sums = sum(
        np.count_nonzero(values) > FEW / 2
        and np.isclose(np.nansum(values[:-1]), values[-1], atol=0)
        for values in numbers
        if values[-1]
    )
    if labelled or sums >= 2:
        raise InputError(
            f"{table.line_word.capitalize()} {table.lines[-1]} looks like a summary of the rows "
            "above it, such as their totals, and not like a data point. Delete it."
        )
