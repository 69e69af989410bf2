"""The search for what holds of a loss. It brings each question down to relations."""
