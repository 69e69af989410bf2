"""Measure the candidates, and join the cheapest accurate ones into one form."""
