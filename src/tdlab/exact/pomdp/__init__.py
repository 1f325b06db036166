"""Exact answers where the state is hidden."""
