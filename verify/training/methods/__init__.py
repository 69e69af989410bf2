"""Ways to step towards a minimum, and where to start."""
