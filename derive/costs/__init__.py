"""From a loss at one point to its cost on any data, with P, N and K left as symbols."""
