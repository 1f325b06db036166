"""Allocating runs and taking them through the kernels."""
