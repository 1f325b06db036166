"""Powers of two, four at a time. One call to `exp` takes as long as a whole step."""

import math

from tdlab.jit import simd
from tdlab.jit.compiler import inline
from tdlab.jit.simd import Vec4, multiply_add

LOG2_E = math.log2(math.e)
LOWEST_EXPONENT = -1023.0
"""It gives exactly 0."""

_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number's biased exponent in the lowest bits
# Of the polynomials of degree 8 that are 1 at 0, this one has the least relative error from 2ʳ for |r| ≤ ½.
_EVEN_TERMS = 0.24022650698110623, 0.009618128616117886, 0.00015403825467398893, 1.3178932401791167e-06
_ODD_TERMS = 0.6931471805482124, 0.05550410935266489, 0.001333345486028245, 1.530915625284554e-05


@inline
def power_of_two(x: Vec4) -> Vec4:
    """2ˣ for LOWEST_EXPONENT ≤ x ≤ 0, to 12 digits, as 2ᵏ·2ʳ with k whole."""
    k = x + _ROUNDER
    r = x - (k - _ROUNDER)
    square = r * r
    even = multiply_add(square, _cubic(square, _EVEN_TERMS), 1.0)
    odd = _cubic(square, _ODD_TERMS)
    return multiply_add(r, odd, even) * simd.low_bits_as_exponent(k)


@inline
def _cubic(x: Vec4, terms: tuple[float, float, float, float]) -> Vec4:
    """Horner's rule, written out, since the compiler leaves a loop over a tuple as a loop."""
    return multiply_add(x, multiply_add(x, multiply_add(x, terms[3], terms[2]), terms[1]), terms[0])
