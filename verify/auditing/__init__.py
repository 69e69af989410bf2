"""Audits of derivatives written by hand: find the failing input, name the mistake, give the fix."""

from verify.auditing.auditor import audit
from verify.auditing.results import Audit, Code, Finding

__all__ = ["Audit", "Code", "Finding", "audit"]
