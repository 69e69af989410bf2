"""Reduce a loss to smooth pieces, in one variable where it allows that."""
