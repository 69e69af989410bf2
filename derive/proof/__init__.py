"""Proofs: a search finds steps, and a checker apart from it replays them."""
