"""Read a Parquet file into a table."""

from pathlib import Path

import numpy as np

from verify.errors import InputError, require_extra
from verify.tables.table import Table, require_size


def read_parquet(path: Path) -> Table:
    arrow = require_extra("pyarrow", "parquet")
    try:
        with require_extra("pyarrow.parquet", "parquet").ParquetFile(path) as file:
            require_size(file.metadata.num_rows, file.metadata.num_columns)
            # Without pandas' metadata, a stored index is a column like any other.
            cells = file.read().to_pandas(ignore_metadata=True)
    except arrow.ArrowException as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from error
    return Table(cells, np.arange(1, len(cells) + 1), line_word="row")
