"""The command line: a thin layer over `derive` and `verify`."""

from verify.cli.dispatch import main

__all__ = ["main"]
