"""Outward-rounded ball arithmetic on formulas: the only numbers that a proof may rest on."""
