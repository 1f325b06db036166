"""Actions in proportion to their weights, which softmax or a fixed policy gives. The padding has weight 0."""

from tdlab.jit import simd
from tdlab.jit.compiler import inline
from tdlab.jit.pointers import Pointer
from tdlab.jit.rng import Bits, fraction
from tdlab.jit.simd import WIDTH
from tdlab.kernels.run_state import LOWEST_LEGAL
from tdlab.kernels.values.rows import Values, padded


@inline
def follow_policy(values: Values, probabilities: Pointer, weights: Pointer) -> None:
    """The policy's probabilities of the actions legal now; if it gives them none, equal weights."""
    actions = values.spec.actions
    for action in range(actions):
        weights[action] = probabilities[action] if values.at(action) >= LOWEST_LEGAL else 0.0
    if values.spec.masked and total_weight(actions, weights) == 0:
        for action in range(actions):
            weights[action] = values.at(action) >= LOWEST_LEGAL


@inline
def total_weight(actions: int, weights: Pointer) -> float:
    total = -0.0
    for action in range(actions):
        total += weights[action]
    return total


@inline
def draw_action(actions: int, weights: Pointer, bits: Bits) -> int:
    drawn = fraction(bits) * total_weight(actions, weights)
    chosen = 0
    total = -0.0
    for action in range(actions - 1):
        total += weights[action]
        chosen += total <= drawn
    return chosen


@inline
def expectation(weights: Pointer, values: Values) -> float:
    sums = simd.load(weights, WIDTH, 0.0)
    products = sums * values.four(0)
    for block in range(1, padded(values.spec.actions) // WIDTH):
        four = simd.load(weights + block * WIDTH, WIDTH, 0.0)
        sums = sums + four
        products = products + four * values.four(block * WIDTH)
    return simd.total(products) / simd.total(sums)
