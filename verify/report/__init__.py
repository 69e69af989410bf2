"""A loss's derivation, verdicts, code, tests and examples, written up for a reader."""

from verify.report.assembly import build_report
from verify.report.folder import write_report

__all__ = ["build_report", "write_report"]
