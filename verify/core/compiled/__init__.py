"""The optional Numba path. Nothing here is imported until a job is big enough to repay it.

generated NumPy source → tracing → program → lowering → a vector loop over a block of scores
products (scores, gradient, Gram matrix) + that loop → sweep → kernels (chunks and threads)
"""
