"""Time `read_dataset` on large files, beside the bare pandas call that checks nothing."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import pandas as pd

from verify.tables import read_dataset


def sample_table(rows: int) -> pd.DataFrame:
    """Ten measurements, one with gaps; an identifier; a category; and a target in words."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 10)).round(5)).add_prefix("x")
    return table.assign(
        x0=table["x0"].mask(random.random(rows) < 0.01),
        id=np.arange(rows),
        region=random.choice(["north", "south", "east", "west"], rows),
        y=random.choice(["no", "yes"], rows),
    )


def seconds(job: Callable[[], object]) -> float:
    return min(repeat(job, number=1, repeat=2))


def main() -> None:
    print("| Rows | Format | File | lossproof | pandas alone |\n|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000):
            table = sample_table(rows)
            for suffix, write, read in (
                ("csv", table.to_csv, pd.read_csv),
                ("parquet", table.to_parquet, pd.read_parquet),
            ):
                path = Path(folder, f"table.{suffix}")
                write(path, index=False)
                ours, bare = seconds(partial(read_dataset, path, "y")), seconds(partial(read, path))
                size = path.stat().st_size / 1e6
                print(f"| {rows:,} | {suffix} | {size:.0f} MB | {ours:.2f} s | {bare:.2f} s |")


if __name__ == "__main__":
    main()
