"""Exact identities that take the cancellation out of an expression near a given point."""
