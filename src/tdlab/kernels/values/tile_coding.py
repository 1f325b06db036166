"""Tile coding (Sutton and Barto, section 9.5.4): an observation falls in one tile of each tiling."""

import numpy as np

from tdlab.jit.compiler import Kernel, inline
from tdlab.jit.pointers import Pointer
from tdlab.jit.rng import below, mix
from tdlab.kernels.run_state import Tiling


@inline
def find_tiles(tiling: Tiling, tilings: int, observation: Pointer, rows: Pointer) -> None:
    """Fill `rows` with the row of the tile that `observation` falls in, for each tiling.

    Tiling k is shifted by k·(1, 3, 5, ...)/tilings of a tile: equal shifts would leave diagonal streaks.
    """
    for k in range(tilings):
        rows[k] = 0
    for index in range(tiling.n_dimensions):
        dimension = tiling.dimensions[index]
        position = (observation[index] - dimension.low) * dimension.scale
        fine = np.uint64(np.int64(min(position, dimension.last) if position > 0 else 0.0))
        for k in range(tilings):
            shift = np.uint64(k * (2 * index + 1)) % np.uint64(tilings)
            rows[k] += np.int64((fine + shift) // np.uint64(tilings) * dimension.stride)
    for k in range(tilings):
        tile = below(mix(np.uint64(rows[k])), tiling.rows_each) if tiling.hashed else rows[k]
        rows[k] = k * tiling.rows_each + tile


@Kernel
def find_tiles_of_many(
    tiling: Tiling, tilings: int, observations: Pointer, count: int, rows: Pointer
) -> None:
    for index in range(count):
        find_tiles(tiling, tilings, observations + index * tiling.n_dimensions, rows + index * tilings)
