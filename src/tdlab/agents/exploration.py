"""Action probabilities from whole tables of action values. NaN marks an illegal action."""

import numpy as np

from tdlab.support.arrays import Bools, Floats


def greedy_actions(q: Floats, tolerance: float | Floats = 0.0) -> Bools:
    """The actions of each row (the last axis) that are within `tolerance` of its best."""
    tied: Bools = q >= np.fmax.reduce(q, axis=-1, keepdims=True) - tolerance
    return tied


def epsilon_greedy(q: Floats, epsilon: float | Floats = 0.0, tolerance: float | Floats = 0.0) -> Floats:
    """Spread ε over all legal actions, and split the other 1 − ε evenly among the best."""
    if q.ndim > 2:  # NumPy reduces over a few actions several times faster if they are slowest in memory
        q = np.asfortranarray(q)
    return _evenly(1 - epsilon, greedy_actions(q, tolerance)) + _evenly(epsilon, ~np.isnan(q))


def softmax(q: Floats, temperature: float | Floats) -> Floats:
    """π(a) ∝ exp(Q(a) / temperature). At temperature 0 this is greedy."""
    gap = q - np.fmax.reduce(q, axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        weights = np.where(gap == 0, 1.0, np.nan_to_num(np.exp(gap / temperature)))
    probabilities: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities


def _evenly(total: float | Floats, chosen: Bools) -> Floats:
    shares: Floats = chosen * (total / chosen.sum(axis=-1, keepdims=True))
    return shares
