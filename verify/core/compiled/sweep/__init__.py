"""One pass over X for the cost and a derivative, with any loss's pointwise loop."""
