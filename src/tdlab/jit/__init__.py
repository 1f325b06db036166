"""All use of Numba's machinery, so that the other folders hold only maths."""
