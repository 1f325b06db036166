"""The exact value of a given policy."""
