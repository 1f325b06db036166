"""Probabilities as people type them: 0.33 three times over."""

import numpy as np

from tdlab.problems.build_model import is_far_from_one
from tdlab.support.arrays import Floats, Ints

_LARGEST_GAP = 0.05


def undo_rounding(probability: Floats, group: Ints) -> tuple[Floats, tuple[str, ...]]:
    """Rescale each group whose sum misses 1 by no more than its rounding explains, and give a note.

    Two digits are the fewest that count as rounded. Any other group is left for the caller to refuse.
    """
    total = np.bincount(group, probability)
    sizes = np.bincount(group)
    off = is_far_from_one(total) & (sizes > 0)
    if not off.any():
        return probability, ()
    slack = np.zeros(len(total))
    for digits in range(6, 1, -1):
        longer = ~(np.abs(probability - probability.round(digits)) < 1e-12)
        fits = np.bincount(group, longer) == 0
        slack[fits] = np.minimum(np.bincount(group, probability > 0)[fits] / 2 / 10**digits, _LARGEST_GAP)
    rounded = off & (np.abs(total - 1) <= slack + 1e-12)
    if not rounded.any():
        return probability, ()
    furthest = total[rounded][np.abs(total[rounded] - 1).argmax()]
    note = (
        f"Rounded probabilities were rescaled to add up to 1 (sums changed: {rounded.sum():,}; "
        f"the furthest was {furthest:.6g})."
    )
    return probability / np.where(rounded, total, 1)[group], (note,)
