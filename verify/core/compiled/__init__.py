"""The optional Numba path. Nothing here is imported until a job is big enough to repay it.

`kernels` joins a loss's loop from `pointwise` to the `sweep`, which runs on `threads`.
"""
