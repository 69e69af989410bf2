"""The calculations that the checker trusts: exact algebra, intervals and expansions."""
