"""Propose forms that may be accurate near a point."""
