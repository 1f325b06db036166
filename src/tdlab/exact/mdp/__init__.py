"""Optimal values and policies where the state is seen."""
