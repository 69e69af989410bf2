"""Fit a linear model under any loss, and say truthfully how the run ended."""

from verify.training.fitting import train
from verify.training.run import Run

__all__ = ["Run", "train"]
