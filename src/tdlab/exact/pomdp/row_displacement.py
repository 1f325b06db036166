"""Row displacement: the rows of a sparse table laid over one another, so that a lookup is one addition."""

import numpy as np

from tdlab.jit.compiler import Kernel
from tdlab.support.arrays import Ints


@Kernel
def displace(indptr: Ints, indices: Ints, width: int, offsets: Ints) -> None:
    """Fill in an offset for each row, such that no two entries have the same offset + column.

    Row i has the ascending columns `indices[indptr[i]:indptr[i + 1]]`, all below `width`. Each row
    takes the first place that fits after the row before it, so the time follows the table's size.
    """
    taken = np.zeros(4 * width, np.bool_)
    place = width
    for row in range(len(offsets)):
        first, end = indptr[row], indptr[row + 1]
        entry = first
        while entry < end:
            if place + width >= len(taken):
                longer = np.zeros(2 * len(taken), np.bool_)
                for slot in range(len(taken)):
                    longer[slot] = taken[slot]
                taken = longer
            offsets[row] = place - indices[first]
            if taken[offsets[row] + indices[entry]]:
                place, entry = place + 1, first
            else:
                entry += 1
        for entry in range(first, end):
            taken[offsets[row] + indices[entry]] = True
