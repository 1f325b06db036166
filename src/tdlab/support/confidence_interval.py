"""The confidence interval for a mean, which rollouts, reports and experiments share."""

import numpy as np
from numpy.typing import ArrayLike

from tdlab.support.arrays import Floats


def margin_of_error(deviation: ArrayLike, count: ArrayLike) -> Floats:
    """Half the width of Student's 95% interval for the mean of `count` samples. NaN under two samples."""
    from scipy.special import stdtrit

    # The quantile is slow, and the points of a curve have few different counts.
    counts, which = np.unique(np.asarray(count, np.float64), return_inverse=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        factors = np.where(counts > 1, stdtrit(counts - 1, 0.975) / np.sqrt(counts), np.nan)
    margin: Floats = factors[which] * np.asarray(deviation)
    return margin
