"""How close two floats must be to count as equal."""

import numpy as np

from tdlab.support.arrays import Floats

ROUNDING: float = float(np.finfo(np.float64).eps)
CANCELLED = 16 * ROUNDING
"""A sum this small beside its terms is taken for 0."""
TIED = 1e-9
"""Values this close, relative to their size, count as equal."""


def largest(values: Floats) -> float:
    """The largest size of any entry."""
    return float(max(values.max(initial=0), -values.min(initial=0)))


def zero_if_cancelled(total: Floats, size: Floats, precision: float = CANCELLED) -> Floats:
    """A sum of terms whose sizes add up to `size`, with what is only rounding made 0.

    At γ = 1 the 1e-17 that is left of a fair bet would otherwise add up to infinity.
    """
    return np.where(np.abs(total) <= precision * size, 0.0, total)
