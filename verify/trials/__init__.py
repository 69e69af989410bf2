"""What property tests and audits share: examples to try a loss on, and the right answers there."""
