"""Features for continuous observations: overlapping grids of tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from reprlib import repr as brief
from typing import Any

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.errors import InputError
from tdlab.jit.pointers import Pointer
from tdlab.jit.rng import GOLDEN_GAMMA, mix
from tdlab.kernels.run_state import DIMENSION, Tiling
from tdlab.kernels.values.tile_coding import find_tiles_of_many
from tdlab.support.arrays import Ints
from tdlab.support.labels import Labels

DEFAULT_TILINGS = DEFAULT_TILES = 8
DEFAULT_CLIP = 3.0
UNBOUNDED = 1e9
"""Environments often write a huge number where they mean no bound."""
MOST_ROWS = 2**19
"""Where the grids have more tiles than this, they are hashed into this many rows."""


@dataclass(frozen=True, eq=False)
class TileCoder:
    """Maps an observation to one row of weights for each tiling. Outside the bounds it is clipped."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    tilings: int
    tiles: int
    actions: Labels
    clipped: tuple[int, ...] = ()
    """The dimensions that had no bound and were given one by the default rule."""

    @classmethod
    def for_agent(
        cls, agent: Agent, low: Sequence[float], high: Sequence[float], actions: Labels
    ) -> "TileCoder":
        clip = agent.bounds if isinstance(agent.bounds, float) else DEFAULT_CLIP
        given = agent.bounds if isinstance(agent.bounds, Sequence) else [None] * len(low)
        if len(given) != len(low):
            raise InputError(
                f"bounds has {len(given)} entries; give one for each of the {len(low)} dimensions."
            )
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
        tilings, tiles = agent.tilings or DEFAULT_TILINGS, agent.tiles or _default_tiles(len(low))
        return cls(tuple(lows), tuple(highs), tilings, tiles, actions, tuple(clipped))

    def __len__(self) -> int:
        """The number of rows of weights."""
        return min(self._tiles_in_a_grid, MOST_ROWS // self.tilings) * self.tilings

    def __str__(self) -> str:
        words = f"{self.tilings} tilings of {self.tiles} tiles a dimension"
        if self.hashed:
            words += f", hashed into {len(self):,} rows"
        if self.clipped:
            ranges = ", ".join(
                f"{index} to [{self.low[index]:g}, {self.high[index]:g}]" for index in self.clipped
            )
            words += f"; unbounded dimensions are clipped ({ranges}), which bounds= (--bounds) changes"
        return words

    @property
    def hashed(self) -> bool:
        return self._tiles_in_a_grid * self.tilings > len(self)

    @property
    def _tiles_in_a_grid(self) -> int:
        # A shifted grid needs one more tile along each dimension.
        return int((self.tiles + 1) ** len(self.low))

    @cached_property
    def tiling(self) -> Tiling:
        """The form that the kernels read."""
        dimensions = np.zeros(len(self.low), DIMENSION)
        width = np.subtract(self.high, self.low)
        dimensions["low"] = self.low
        dimensions["scale"] = self.tiles * self.tilings / np.where(width > 0, width, np.inf)
        dimensions["last"] = self.tiles * self.tilings - 1
        order = np.arange(len(self.low), dtype=np.uint64)
        dimensions["stride"] = mix((order + 1) * GOLDEN_GAMMA) if self.hashed else (self.tiles + 1) ** order
        return Tiling(Pointer(dimensions), len(self.low), len(self) // self.tilings, self.hashed)

    def active_rows(self, observations: Any, single: bool = False) -> Ints:
        """(n, tilings) from (n, dimensions), or from a `single` observation of any shape."""
        try:
            points = np.ascontiguousarray(observations, np.float64)
            points = points.reshape(1, -1) if single else points
            if points.ndim != 2 or points.shape[1] != len(self.low) or not np.isfinite(points).all():
                raise ValueError
        except (TypeError, ValueError):
            raise InputError(
                f"cannot use the observation {brief(observations)}; give {len(self.low)} finite numbers."
            ) from None
        rows = np.empty((len(points), self.tilings), np.int64)
        find_tiles_of_many(self.tiling, self.tilings, Pointer(points), len(points), Pointer(rows))
        return rows


def _default_tiles(dimensions: int) -> int:
    """Beyond four dimensions the tiles are coarser, or few of them would ever be visited twice."""
    fitting = (n for n in range(DEFAULT_TILES, 2, -1) if (n + 1) ** dimensions <= (DEFAULT_TILES + 1) ** 4)
    return next(fitting, 2)
