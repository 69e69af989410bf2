"""From a formula to accurate NumPy source.

A form (`forms/`) is an expression in the very order of operations that will be run on floats.

1. `splitting/` reduces the loss to smooth pieces.
2. `candidates/` proposes forms for a piece near one point, mostly by `derive.rewriting`.
3. `choosing/` keeps the cheapest that are accurate, with thresholds between them.
4. `checking/` tests the result against the reference at fresh points.
5. `writing/` prints it as a module.

`stabiliser.py` runs steps 1 to 4, and goes back to step 2 with the points that fail.
"""
