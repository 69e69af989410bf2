"""Timings and long runs. Each module runs as `python -m benchmarks.NAME`."""
