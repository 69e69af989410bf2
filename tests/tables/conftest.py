import pytest

from verify.losses import softmax
from verify.tables import read_dataset


@pytest.fixture
def read(tmp_path):
    """Read text as a file, for a loss with labels -1 and 1 unless told otherwise."""

    def read(content, target="y", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(path, target, **{"labels": softmax.declared.labels} | options)

    return read
