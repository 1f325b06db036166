"""Turning a simulator's Python functions into machine code that the learning loop can call."""
