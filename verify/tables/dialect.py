"""What the first lines of a text table say about its separator, header and decimal mark."""

import csv
from collections import Counter
from collections.abc import Sequence

from verify.errors import InputError
from verify.tables.spelling import DECIMAL, DRESSED_NUMBER, GROUPED_OR_DECIMAL
from verify.tables.table import name_key

Record = list[str]

# A comma comes last, since it may be the decimal mark in a file that another of these splits.
SEPARATORS = "\t;|,"
_HEADER_WITHIN = 50  # records that are not empty


def split(lines: Sequence[str], separator: str) -> list[Record]:
    records = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in record] for record in records]


def choose_separator(lines: Sequence[str]) -> str:
    """The separator that cuts most lines into the same number of cells, or else a space."""

    def agreement(separator: str) -> int:
        widths = Counter(len(record) for record in split(lines, separator) if len(record) > 1)
        return max(widths.values(), default=0)

    present = [separator for separator in SEPARATORS if any(separator in line for line in lines)]
    return max(filter(agreement, present), key=agreement, default=" ")


def choose_decimal(records: Sequence[Record], separator: str) -> str:
    """The decimal mark, from the numbers that can be read in only one way."""
    numbers = [match for record in records for cell in record if (match := DECIMAL.fullmatch(cell))]
    marks = {number[1] for number in numbers if not GROUPED_OR_DECIMAL.fullmatch(number[0])}
    if numbers and not marks and separator in ";\t":
        raise InputError(
            f"In numbers such as {numbers[0][0]!r}, the mark may start the decimals or group the "
            "thousands. Say which mark is the decimal one: --decimal . or --decimal ,"
        )
    return "," if marks == {","} else "."


def find_header(records: Sequence[Record], target: str | None) -> int:
    """The record that names the columns: titles and export details may stand above it."""
    top = [index for index, record in enumerate(records) if any(record)][:_HEADER_WITHIN]
    filled = {index: sum(map(bool, records[index])) for index in top}
    wide = [index for index in top if filled[index] > max(filled.values()) / 2]
    naming = [i for i in wide if target and name_key(target) in map(name_key, records[i])]
    # A word that recurs, and stands beside numbers, is a value that was taken for a column's name.
    is_value = len(naming) > 1 and any(map(DRESSED_NUMBER.fullmatch, records[naming[0]]))
    header = naming[0] if naming and not is_value else wide[0]
    names = [name for name in records[header] if name]
    numbered = names == [str(position) for position in range(len(names))]  # As pandas names them.
    if all(map(DRESSED_NUMBER.fullmatch, names)) and not numbered:
        raise InputError(
            "The table starts with numbers, not with column names. Add a line of names, or, if "
            "each column is one point with its label in the last row, use --layout columns."
        )
    return header


def column_names(header: Record, body: Sequence[Record]) -> Record:
    """One name for each cell of a row; it is empty where the header gives none."""
    rows = [record for record in body if any(record)]
    if rows and all(len(row) == len(header) + 1 for row in rows):
        if not any(row[-1] for row in rows):
            return [*header, ""]
        # R's write.table leaves the column of row names out of the header.
        if len({row[0] for row in rows if not DECIMAL.fullmatch(row[0])}) == len(rows):
            return ["", *header]
    return header
