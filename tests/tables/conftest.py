import pytest

from verify.tables import read_dataset

SIGNS = {"points": [-1, 1], "low": -1, "high": 1, "low_closed": True, "high_closed": True}


@pytest.fixture
def read(tmp_path):
    """Read text as a file, for a loss with labels -1 and 1 unless told otherwise."""

    def read(content, target="y", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(path, target, **{"labels": SIGNS} | options)

    return read
