"""Property tests: Hypothesis tries a loss's functions against all that was derived about it."""

from verify.properties.results import Checks, PropertyResult
from verify.properties.runner import check

__all__ = ["Checks", "PropertyResult", "check"]
