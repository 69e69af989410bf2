"""From a loss to functions that have been checked against the reference."""

from verify.building.builder import functions

__all__ = ["functions"]
