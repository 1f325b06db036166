"""Random numbers: Wang Yi's wyrand generator, whose whole state is each run's `rng` field."""

import math
from typing import Any

import numpy as np

from tdlab.jit.compiler import inline
from tdlab.jit.primitives import high_product

Bits = Any
"""64 random bits, unsigned; or an array of them."""

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@inline
def mix(bits: Bits) -> Bits:
    """SplitMix64's scrambler, for seeds and hashes."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def draw(generator: Any) -> Bits:
    generator.rng += np.uint64(0xA0761D6478BD642F)
    partner = generator.rng ^ np.uint64(0xE7037ED1A0B428DB)
    return high_product(generator.rng, partner) ^ (generator.rng * partner)


@inline
def fraction(bits: Bits) -> float:
    """Uniform on [0, 1), from the upper bits."""
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@inline
def below(bits: Bits, count: int) -> int:
    """Uniform on 0 ... count − 1, from the lower bits."""
    return int(np.int64((np.uint64(np.uint32(bits)) * np.uint64(count)) >> np.uint64(32)))


@inline
def gaussian(generator: Any) -> float:
    """A standard normal number, by Marsaglia's polar method."""
    while True:
        x = 2 * fraction(draw(generator)) - 1
        y = 2 * fraction(draw(generator)) - 1
        square = x * x + y * y
        if 0 < square < 1:
            return x * math.sqrt(-2 * math.log(square) / square)
