"""What a column holds, and its cells as numbers or as categories."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from enum import Enum
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verify.core import Array
from verify.errors import InputError
from verify.tables.spelling import DATE, DRESSED_NUMBER, MISSING, QUANTITY
from verify.tables.table import Table, listing

MAX_CATEGORIES = 1000
USUAL_CATEGORIES = 100  # More distinct texts than this are categories only on request.
FEW = 20  # So few rows, or distinct values, show no pattern.


class Kind(Enum):
    EMPTY = "has no values"
    NUMBERS = "holds numbers"
    WORDS = "holds categories"
    DATES = "holds dates or times"
    IDENTIFIERS = "has so many different texts that it looks like an identifier"


@dataclass(frozen=True)
class Column:
    """Numbers, or indices into `levels` for a category. A missing value is NaN in both."""

    name: str
    values: Array
    levels: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()

    def at(self, rows: NDArray[np.intp]) -> Self:
        """These rows, all complete, with only the levels that occur in them."""
        if self.levels is None:
            return replace(self, values=self.values[rows])
        codes, present = pd.factorize(self.values[rows], sort=True)
        levels = tuple(self.levels[int(code)] for code in present)
        return replace(self, values=codes.astype(float), levels=levels)

    def as_categories(self) -> Self:
        if self.levels is not None:
            return self
        codes, numbers = pd.factorize(self.values, sort=True)
        _require_few(self.name, len(numbers))
        levels = tuple(str(number + 0.0).removesuffix(".0") for number in numbers)
        return replace(self, values=np.where(codes < 0, np.nan, codes), levels=levels)


def kind_of(table: Table, name: str) -> Kind:
    """Judged by most of the cells, so that a stray word does not change it."""
    cells = table.cells[name]
    if cells.dtype.kind in "iuf":
        return Kind.NUMBERS if cells.notna().any() else Kind.EMPTY
    counts = _tally(_texts(cells))
    if counts.empty:
        return Kind.EMPTY
    common = counts.head(MAX_CATEGORIES)
    texts = common.index.to_series()

    def prevail(matches: pd.Series) -> bool:
        """Among the different texts, or among the rows."""
        return bool(matches.mean() > 0.5 or common[matches].sum() >= common.sum() / 2)

    if prevail(texts.map(DATE.fullmatch).notna()):
        return Kind.DATES
    if len(texts) > FEW and prevail(texts.map(QUANTITY.fullmatch).notna()):
        return Kind.NUMBERS
    numeric = texts.map(DRESSED_NUMBER.fullmatch).notna()
    if prevail(numeric):
        # Ticket numbers and postcodes mix plain digits with many different codes.
        return Kind.IDENTIFIERS if (~numeric).sum() > max(FEW, len(texts) / 10) else Kind.NUMBERS
    distinct, rows = len(counts), counts.sum()
    if distinct > min(USUAL_CATEGORIES, max(FEW, rows / 2)) or distinct == rows > 3:
        return Kind.IDENTIFIERS
    return Kind.WORDS


def read_numbers(table: Table, name: str, otherwise: str = "") -> Column:
    """The column as finite numbers. `otherwise` adds a way out to the error for a stray cell."""
    cells = table.cells[name]
    if cells.dtype.kind in "iuf":
        values = cells.to_numpy(dtype=float)
        stray = np.isinf(values)
    else:
        texts = _texts(cells)
        # Swapping the marks makes the one that is not the decimal mark an error.
        plain = texts.str.translate(str.maketrans(",.", ".,")) if table.decimal == "," else texts
        values = pd.to_numeric(plain, errors="coerce").to_numpy(dtype=float)
        stray = ~np.isfinite(values) & (texts.notna() & ~texts.isin(MISSING)).to_numpy()
    if stray.any():
        row, count = int(stray.argmax()), int(stray.sum())
        others = f" (nor are {count - 1:,} more in the column)" if count > 1 else ""
        raise InputError(
            f"{table.place(row, name)}: {str(cells.iloc[row])[:60]!r} is not a plain, finite number"
            f"{others}. Write it like 1234{table.decimal}5 (--decimal sets the mark), or leave the "
            f"cell empty if the value is missing. {otherwise}".strip()
        )
    return Column(name, values)


def read_categories(table: Table, name: str) -> Column:
    """The column as sorted levels. Spellings that differ only in case or padding are one level."""
    cells = table.cells[name]
    if cells.dtype.kind in "iuf":
        return read_numbers(table, name).as_categories()
    texts = _texts(cells)
    counts = _tally(texts)
    _require_few(name, len(counts))
    groups = defaultdict(list)
    for text in counts.index:  # The commonest spelling comes first, and names the level.
        groups[level_key(text)].append(text)
    spellings = [groups[key] for key in sorted(groups)]
    codes = {text: code for code, group in enumerate(spellings) for text in group}
    merged = [group for group in spellings if len(group) > 1]
    for group in merged:
        # In short codes, such as the genotypes AA, Aa and aa, the case may be the meaning.
        if len(group[0]) <= 2 and counts[group[1]] > max(1, counts[group[0]] / 5):
            raise InputError(
                f"Column {name!r} often has each of {listing(group)}, which may be one value or "
                "several. Spell them alike, or make them differ by more than letter case."
            )
    notes = [f"In {name!r}, the spellings {listing(group)} are read as one." for group in merged]
    levels = tuple(group[0] for group in spellings)
    values = texts.astype("category").map(codes).to_numpy(dtype=float)  # One look-up per text.
    return Column(name, values, levels, tuple(notes))


def level_key(text: str) -> str:
    return re.sub(r"\s+", " ", unicodedata.normalize("NFKC", text)).strip().rstrip(".").casefold()


def _texts(cells: pd.Series) -> pd.Series:
    return cells.astype("str").str.strip()


def _tally(texts: pd.Series) -> pd.Series:
    """How often each text occurs, the commonest first, without those that mean "missing"."""
    return texts.value_counts().drop(list(MISSING), errors="ignore")


def _require_few(name: str, count: int) -> None:
    if count > MAX_CATEGORIES:
        raise InputError(
            f"Column {name!r} has {count:,} different values, past the limit of "
            f"{MAX_CATEGORIES:,} for a category. Group its values, or leave it out."
        )
