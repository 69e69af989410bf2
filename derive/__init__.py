"""Symbols: a loss's derivatives, with proofs of its convexity and curvature."""

from derive.analysis import Loss, loss
from derive.comparison import equal
from derive.errors import FormulaError

__all__ = ["FormulaError", "Loss", "equal", "loss"]
