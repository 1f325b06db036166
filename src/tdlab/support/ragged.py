"""Rows of unequal length, kept end to end in flat arrays."""

import numpy as np

from tdlab.support.arrays import Ints


def spread(indptr: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """Every entry from `indptr[i]` up to `indptr[i + 1]` for each chosen i: (place in `chosen`, entry)."""
    counts = indptr[chosen + 1] - indptr[chosen]
    owner = np.repeat(np.arange(len(chosen)), counts)
    return owner, np.arange(len(owner)) + (indptr[chosen] + counts - np.cumsum(counts))[owner]


def distinct_rows(begins: Ints, entries: Ints) -> tuple[Ints, Ints]:
    """One example of each kind of row, and every row's kind. No row is empty, and order does not count.

    Entries are small numbers. Rows are told apart by a sum of 64 random bits for each entry.
    """
    bits = np.random.default_rng(0).integers(2**64, size=entries.max() + 1, dtype=np.uint64)
    _, examples, kind = np.unique(
        np.add.reduceat(bits[entries], begins), return_index=True, return_inverse=True
    )
    return examples, kind
