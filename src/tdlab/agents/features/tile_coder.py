"""Features for continuous observations: overlapping grids of tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.features.coder import Coder, box_within
from tdlab.jit.pointers import Pointer
from tdlab.jit.rng import GOLDEN_GAMMA, mix
from tdlab.kernels.run_state import DIMENSION, Tiling
from tdlab.kernels.values.tile_coding import find_tiles_of_many
from tdlab.support.arrays import Floats, Ints
from tdlab.support.labels import Labels

DEFAULT_TILINGS = DEFAULT_TILES = 8
MAX_ROWS = 2**19
"""Where the grids have more tiles than this, they are hashed into this many rows."""


@dataclass(frozen=True, eq=False)
class TileCoder(Coder):
    """Maps an observation to one row of weights for each tiling. Outside the bounds it is clipped."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    tilings: int
    tiles: int
    actions: Labels
    clipped: tuple[int, ...] = ()

    @classmethod
    def for_agent(
        cls, agent: Agent, low: Sequence[float], high: Sequence[float], actions: Labels
    ) -> "TileCoder":
        low, high, clipped = box_within(agent.bounds, low, high)
        tilings, tiles = agent.tilings or DEFAULT_TILINGS, agent.tiles or _default_tiles(len(low))
        return cls(low, high, tilings, tiles, actions, clipped)

    def __len__(self) -> int:
        return min(self._tiles_in_a_grid, MAX_ROWS // self.tilings) * self.tilings

    def __str__(self) -> str:
        words = f"{self.tilings} tilings of {self.tiles} tiles a dimension"
        if self.hashed:
            words += f", hashed into {len(self):,} rows"
        return words + self._clipping

    @property
    def n_active(self) -> int:
        return self.tilings

    @property
    def hashed(self) -> bool:
        return self._tiles_in_a_grid * self.tilings > len(self)

    @property
    def _tiles_in_a_grid(self) -> int:
        # A shifted grid needs one more tile along each dimension.
        return int((self.tiles + 1) ** len(self.low))

    @cached_property
    def tiling(self) -> Tiling:
        dimensions = np.zeros(len(self.low), DIMENSION)
        width = np.subtract(self.high, self.low)
        dimensions["low"] = self.low
        dimensions["scale"] = self.tiles * self.tilings / np.where(width > 0, width, np.inf)
        dimensions["last"] = self.tiles * self.tilings - 1
        order = np.arange(len(self.low), dtype=np.uint64)
        dimensions["stride"] = mix((order + 1) * GOLDEN_GAMMA) if self.hashed else (self.tiles + 1) ** order
        return Tiling(Pointer(dimensions), len(self.low), len(self) // self.tilings, self.hashed)

    def values(self, weights: Floats, points: Floats) -> Floats:
        sums: Floats = weights[self.active_rows(points)].sum(axis=1)
        return sums

    def active_rows(self, observations: Any, single: bool = False) -> Ints:
        """(n, tilings)"""
        points = self.points(observations, single)
        rows = np.empty((len(points), self.tilings), np.int64)
        find_tiles_of_many(self.tiling, self.tilings, Pointer(points), len(points), Pointer(rows))
        return rows


def _default_tiles(dimensions: int) -> int:
    """Beyond four dimensions the tiles are coarser, or few of them would ever be visited twice."""
    fitting = (n for n in range(DEFAULT_TILES, 2, -1) if (n + 1) ** dimensions <= (DEFAULT_TILES + 1) ** 4)
    return next(fitting, 2)
