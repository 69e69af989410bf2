"""Plots: arrays in, panels out. Nothing here knows about losses."""
