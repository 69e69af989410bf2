"""A loss's NumPy source, traced and lowered to a vector loop over a block of scores."""
