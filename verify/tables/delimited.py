"""Read CSV and its relatives into a table."""

import csv
import io
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from verify.errors import InputError
from verify.tables import dialect
from verify.tables.spelling import MISSING
from verify.tables.table import Table, require_size

Layout = Literal["rows", "columns"]

MAX_BYTES = 2 * 10**9
SAMPLE_LINES = 1000
SAMPLE_BYTES = 10**6


def read_delimited(
    path: Path,
    target: str | None,
    layout: Layout,
    separator: str | None,
    decimal: str | None,
    encoding: str,
) -> Table:
    content = _read(path, encoding)
    sample = [line.decode() for line in io.BytesIO(content).readlines(SAMPLE_BYTES)[:SAMPLE_LINES]]
    try:
        separator = separator or dialect.choose_separator(sample)
        records = dialect.split(sample, separator)
        if not any(map(any, records)):
            raise InputError(f"{path} is empty. Check the export that wrote it.")
        decimal = decimal or dialect.choose_decimal(records, separator)
        if layout == "columns":
            return _points_in_columns(content, separator, decimal)
        return _points_in_rows(content, records, target, separator, decimal)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{path} is not a well-formed table: {error}. Look for a quote that is never closed."
        ) from error


def _read(path: Path, encoding: str) -> bytes:
    """The file as UTF-8 with plain line ends, which is what pandas reads fastest."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES:,} bytes. Save it as Parquet.")
    advice = "Save it as CSV UTF-8, or name its encoding, as in --encoding cp1252 or utf-16."
    try:
        text = path.read_text(encoding=encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read {path} as text: {error}. {advice}") from error
    if (position := text.find("\0")) >= 0:  # pandas would end the cell there without a word.
        line = text.count("\n", 0, position) + 1
        raise InputError(f"Line {line} holds a NUL character, which is not text. {advice}")
    return text.encode()


def _points_in_rows(
    content: bytes, sample: list[dialect.Record], target: str | None, separator: str, decimal: str
) -> Table:
    header = dialect.find_header(sample, target)
    names = dialect.column_names(sample[header], sample[header + 1 :])
    require_size(content.count(b"\n"), len(names))
    starts, widths = _survey(content, separator)
    lines, widths = starts[header + 1 :], widths[header + 1 :]
    if not widths.any():
        raise InputError("The table has column names and no rows of data. Check the export.")
    _require_width(lines, widths, len(names), separator)
    stream = io.BytesIO(content)
    for _ in range(lines[0] - 1):
        stream.readline()
    cells = pd.read_csv(
        stream,
        sep=separator,
        decimal=decimal,
        names=range(len(names)),
        usecols=range(len(names)),
        index_col=False,
        skipinitialspace=True,
        skip_blank_lines=False,  # So that row i is record i of the survey.
        na_values=MISSING,
        keep_default_na=False,
        low_memory=False,  # A column gets one type, and not one per block of rows.
    )[widths > 0]
    cells = cells[[i for i, name in enumerate(names) if name or cells[i].notna().any()]]
    cells.columns = pd.Index([names[i] or f"column {i + 1}" for i in cells.columns])
    notes = []
    if any(map(any, sample[:header])):
        notes.append(f"The column names are on line {starts[header]}; the text above is skipped.")
    if decimal == ",":
        notes.append("Numbers are read with a decimal comma.")
    return Table(cells, lines[widths > 0], decimal, notes=tuple(notes))


def _points_in_columns(content: bytes, separator: str, decimal: str) -> Table:
    """The textbook's layout: no header, one line for each input, and the labels last."""
    starts, widths = _survey(content, separator)
    points = int(widths[widths > 0][0])
    require_size(points, int(np.count_nonzero(widths)))
    _require_width(starts, widths, points, separator)
    records = dialect.split(content.decode().split("\n"), separator)
    *inputs, labels = (record[:points] for record in records if any(record))
    columns = {f"x{number}": values for number, values in enumerate(inputs, 1)} | {"y": labels}
    return Table(pd.DataFrame(columns), np.arange(1, points + 1), decimal, line_word="point")


def _survey(content: bytes, separator: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first line and the number of cells of each record, 0 if it is blank.

    pandas reports neither, and fills a short row without saying so.
    """
    if b'"' not in content and separator != " ":  # Each line is a record: counting is quicker.
        mark = separator.encode()
        blank = mark + b" \t\n"
        counts = (line.count(mark) + 1 if line.strip(blank) else 0 for line in io.BytesIO(content))
        widths = np.fromiter(counts, dtype=np.int64)
        return np.arange(1, len(widths) + 1), widths
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    shapes = ((reader.line_num, len(r) if any(map(str.strip, r)) else 0) for r in reader)
    ends, widths = np.fromiter(shapes, dtype=(np.int64, 2)).T
    return np.concatenate([[1], ends[:-1] + 1]), widths


def _require_width(
    lines: NDArray[np.int64], widths: NDArray[np.int64], expected: int, separator: str
) -> None:
    misfits = (widths != expected) & (widths > 0)
    if misfits.any():
        row = misfits.argmax()
        raise InputError(
            f"Line {lines[row]} does not fit the table: split at {separator!r}, its cells number "
            f"{widths[row]} and not {expected}. Mend or delete the line, quote any "
            "cell that holds the separator, or name another with --separator."
        )
