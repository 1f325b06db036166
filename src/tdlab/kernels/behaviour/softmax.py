"""π(a) ∝ exp(preference(a) / temperature)"""

from tdlab.jit import simd
from tdlab.jit.compiler import inline
from tdlab.jit.fast_exp import LOG2_E, LOWEST_EXPONENT, power_of_two
from tdlab.jit.pointers import Pointer
from tdlab.jit.simd import WIDTH
from tdlab.kernels.values.rows import Values, padded


@inline
def find_exponents(preferences: Values, temperature: float, exponents: Pointer) -> None:
    """exponents(a) = log₂ exp((preference(a) − the largest) / temperature)"""
    best = preferences.best()
    sharpness = LOG2_E / max(temperature, 1e-300)
    for block in range(padded(preferences.spec.actions) // WIDTH):
        exponent = (preferences.four(block * WIDTH) - best) * sharpness
        simd.store(exponents + block * WIDTH, simd.larger(exponent, simd.repeated(LOWEST_EXPONENT)))


@inline
def find_weights(actions: int, exponents: Pointer, weights: Pointer) -> None:
    for block in range(padded(actions) // WIDTH):
        simd.store(weights + block * WIDTH, power_of_two(simd.load(exponents + block * WIDTH, WIDTH, 0.0)))
