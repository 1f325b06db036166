"""Names for the array types, and the check that an allocation will fit."""

import numpy as np
from numpy.typing import NDArray

from tdlab.errors import InputError
from tdlab.support.resource_limits import free_memory

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def check_fits(what: str, n_bytes: float, remedy: str) -> None:
    """Refuse, before anything is allocated, a job that needs more memory than is free."""
    if n_bytes < 1e8:  # asking the system takes longer than a small job does
        return
    free = free_memory()
    if n_bytes > free:
        raise InputError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free; {remedy}."
        )


CACHE_LINE = 64


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that begin on a cache line and share their last line with nothing else."""
    size = int(np.prod(shape))
    memory = np.zeros(size + CACHE_LINE // 4)
    skip = -memory.ctypes.data % CACHE_LINE // 8
    return memory[skip : skip + size].reshape(shape)
