"""Exact algebra: an expression is read into a ratio of polynomials, and written back factored.

The polynomials' generators stand for kernels: the variables, and calls of exp, log, atan and erfc.
"""
