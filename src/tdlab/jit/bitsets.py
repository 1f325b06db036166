"""Drawing a member of a small set, which is given as a bit for each possible member."""

import numpy as np

from tdlab.jit.compiler import inline
from tdlab.jit.primitives import count_bits
from tdlab.jit.rng import Bits, below

_MEMBERS = np.argsort(1 - (np.arange(256)[:, None] >> np.arange(8) & 1), kind="stable").astype(np.uint8)
"""(subsets, 8): the members of each subset first, in order."""

_FACES = 12
"""A die with this many faces picks evenly among 1, 2, 3 or 4 things, and is cast before they are known."""
_PICKS = np.array(
    [
        sum(int(_MEMBERS[subset, face * subset.bit_count() // _FACES]) << 2 * subset for subset in range(16))
        for face in range(_FACES)
    ],
    np.int64,
)
"""For each face, two bits for each subset of four: the member that it picks."""


@inline
def one_of_four(subset: int, bits: Bits) -> int:
    return int(_PICKS[np.uint64(below(bits, _FACES))] >> 2 * subset & 3)


@inline
def one_of_eight(subset: int, bits: Bits) -> int:
    return int(np.int64(_MEMBERS[np.uint64(subset), np.uint64(below(bits, count_bits(subset)))]))
