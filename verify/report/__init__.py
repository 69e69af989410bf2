"""A loss's derivation, verdicts, code, tests and examples, written up for a reader."""

from verify.report.assembly import build_report
from verify.report.rendering import render

__all__ = ["build_report", "render"]
