"""Sums over any number of points, weights and classes, and what may be claimed of them."""
