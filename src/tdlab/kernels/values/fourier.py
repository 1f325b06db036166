"""The Fourier basis (Konidaris and others, 2011; Sutton and Barto, section 9.5.2)."""

import math

from tdlab.jit.compiler import inline
from tdlab.jit.pointers import Pointer
from tdlab.kernels.run_state import Tiling


@inline
def find_cosines(tiling: Tiling, count: int, observation: Pointer, features: Pointer) -> None:
    width = tiling.n_dimensions + 1
    for k in range(count):
        features[k] = 0.0
    for index in range(tiling.n_dimensions):
        dimension = tiling.dimensions[index]
        position = min(max((observation[index] - dimension.low) * dimension.scale, 0.0), 1.0)
        for k in range(count):
            features[k] += tiling.waves[k * width + index] * position
    for k in range(count):
        features[k] = tiling.waves[k * width + tiling.n_dimensions] * math.cos(features[k])
