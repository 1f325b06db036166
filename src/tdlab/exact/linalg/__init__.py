"""Solving the linear systems of Markov chains."""
