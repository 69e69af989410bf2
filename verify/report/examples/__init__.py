"""The numbers behind a report's worked examples: data, and runs on it."""
