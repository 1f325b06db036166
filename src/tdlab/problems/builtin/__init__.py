"""The problems that can be loaded by name."""
