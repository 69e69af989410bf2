"""Sharing a sweep's chunks between threads."""
