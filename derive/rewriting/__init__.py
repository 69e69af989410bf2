"""Exact identities that take the cancellation out of an expression near a given point.

`rewriter` applies the table in `rules`, steered by the sizes that a `guide` finds at the point.
It factors with `algebra`, and writes its results in the functions of `heads`.
"""
