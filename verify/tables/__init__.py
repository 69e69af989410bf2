"""From a CSV or Parquet file to arrays that a loss can train on, with every decision stated.

delimited, parquet → table → columns → inputs, labels → dataset → predictions
"""

from verify.tables.dataset import Dataset, read_dataset

__all__ = ["Dataset", "read_dataset"]
