"""What the features of continuous observations share: a box, outside which observations are clipped."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from reprlib import repr as brief
from typing import Any

import numpy as np

from tdlab.errors import InputError
from tdlab.kernels.run_state import Tiling
from tdlab.support.arrays import Floats
from tdlab.support.labels import Labels

DEFAULT_CLIP = 3.0
UNBOUNDED = 1e9
"""Environments often write a huge number where they mean no bound."""


class Coder(ABC):
    low: tuple[float, ...]
    high: tuple[float, ...]
    actions: Labels
    clipped: tuple[int, ...]
    """The dimensions that had no bound and were given one by the default rule."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows of weights."""

    @property
    @abstractmethod
    def n_active(self) -> int:
        """How many rows make up a value."""

    @property
    @abstractmethod
    def tiling(self) -> Tiling:
        """The form that the kernels read."""

    @abstractmethod
    def values(self, weights: Floats, points: Floats) -> Floats:
        """(n, actions) from (rows, actions) and what `points` gave."""

    def points(self, observations: Any, single: bool = False) -> Floats:
        """(n, dimensions), checked. A `single` observation may have any shape."""
        try:
            points = np.ascontiguousarray(observations, np.float64)
            points = points.reshape(1, -1) if single else points
            if points.ndim != 2 or points.shape[1] != len(self.low) or not np.isfinite(points).all():
                raise ValueError
        except (TypeError, ValueError):
            raise InputError(
                f"cannot use the observation {brief(observations)}; give {len(self.low)} finite numbers."
            ) from None
        return points

    @property
    def _clipping(self) -> str:
        ranges = ", ".join(
            f"{index} to [{self.low[index]:g}, {self.high[index]:g}]" for index in self.clipped
        )
        return ranges and f"; unbounded dimensions are clipped ({ranges}), which bounds= (--bounds) changes"


def box_within(
    bounds: Any, low: Sequence[float], high: Sequence[float]
) -> tuple[tuple[float, ...], tuple[float, ...], tuple[int, ...]]:
    """A coder's `low`, `high` and `clipped`, from an agent's `bounds` and those of the observations."""
    clip = bounds if isinstance(bounds, float) else DEFAULT_CLIP
    given = bounds if isinstance(bounds, Sequence) else [None] * len(low)
    if len(given) != len(low):
        raise InputError(f"bounds has {len(given)} entries; give one for each of the {len(low)} dimensions.")
    lows, highs, clipped = [], [], []
    for dimension, pair in enumerate(given):
        lower, upper = pair or (low[dimension], high[dimension])
        no_lower, no_upper = lower <= -UNBOUNDED, upper >= UNBOUNDED
        if pair is None and (no_lower or no_upper):
            clipped.append(dimension)
            lower = (-clip if no_upper else upper - 2 * clip) if no_lower else lower
            upper = lower + 2 * clip
        lows.append(float(lower))
        highs.append(float(upper))
    return tuple(lows), tuple(highs), tuple(clipped)
