"""Named columns of cells as a file holds them, with the line that each row came from."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verify.errors import InputError

MAX_CELLS = 200_000_000
MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame
    lines: NDArray[np.int64]
    decimal: str = "."
    line_word: str = "line"  # What `lines` counts: a Parquet file has rows, and no lines.
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.cells.empty:
            raise InputError("The table has no rows of data. Check the export that wrote it.")
        if repeated := list(self.cells.columns[self.cells.columns.duplicated()]):
            raise InputError(f"Two columns are named {repeated[0]!r}. Rename one of them.")

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, wanted: str) -> str:
        """The column that the user means, whatever its letter case, padding and word breaks."""
        if wanted in self.cells:
            return wanted
        alike = [name for name in self.names if name_key(name) == name_key(wanted)]
        if len(alike) == 1:
            return alike[0]
        close = alike or get_close_matches(wanted, self.names, n=1)
        hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
        raise InputError(
            f"There is no column {wanted!r}.{hint} The columns are {listing(self.names, 30)}."
        )

    def place(self, row: int, name: str) -> str:
        return f"{self.line_word.capitalize()} {self.lines[row]}, column {name!r}"


def name_key(name: str) -> str:
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFKC", name).casefold())


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items. Text is quoted and escaped, so that odd characters can be seen."""
    shown = [repr(item) if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def require_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows by {columns:,} columns is past the limit of {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells. Use fewer, or pass a sparse matrix to verify.train."
        )
