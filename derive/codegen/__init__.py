"""From a formula to accurate NumPy source."""
