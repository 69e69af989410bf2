"""Before a run: find collinear columns, and coordinates that floating point can solve in."""
