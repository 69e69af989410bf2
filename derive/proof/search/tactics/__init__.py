"""The ways to prove a relation. Each gives a checked step, or None."""
