"""Test forms against the reference, at the points where they are likeliest to fail."""
