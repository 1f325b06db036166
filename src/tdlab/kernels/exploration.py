"""Choosing an action from a row of action values: ε-greedy, softmax, or by a fixed policy."""

from tdlab.jit import simd
from tdlab.jit.bitsets import one_of_eight, one_of_four
from tdlab.jit.compiler import inline
from tdlab.jit.fast_exp import LOG2_E, LOWEST_EXPONENT, power_of_two
from tdlab.jit.pointers import Pointer, either, rarely
from tdlab.jit.rng import Bits, below, fraction
from tdlab.jit.simd import WIDTH, Block
from tdlab.kernels.state import ILLEGAL, KernelSpec
from tdlab.kernels.table import padded

LOWEST_LEGAL = ILLEGAL / 2
_WORD = 64
"""So many actions have a bit each in one number."""


@inline
def block_of(values: Pointer, block: int) -> Block:
    return simd.load(values + block * WIDTH, WIDTH, 0.0)


@inline
def best_value(variant: KernelSpec, values: Pointer) -> Block:
    """maxₐ Q(s, a), in every place of a block."""
    best = block_of(values, 0)
    for block in range(1, padded(variant.actions) // WIDTH):
        best = simd.larger(best, block_of(values, block))
    return simd.largest(best)


@inline
def reaching(values: Pointer, count: int, bar: Block) -> int:
    """A bit for each of the first `count` values, which says whether it reaches `bar`."""
    subset = 0
    for block in range(padded(count) // WIDTH):
        subset |= simd.at_least(block_of(values, block), bar) << block * WIDTH
    return subset


@inline
def count_reaching(variant: KernelSpec, values: Pointer, bar: Block) -> tuple[int, int]:
    """How many actions have a value that reaches `bar`, and one of them."""
    count = 0
    chosen = 0
    for first in range(0, variant.actions, _WORD):
        subset = reaching(values + first, min(variant.actions - first, _WORD), bar)
        count += simd.count_bits(subset)
        lowest = first + simd.lowest_bit(subset)
        chosen = either(subset != 0, lowest, chosen) if first else lowest
    return count, chosen


@inline
def any_reaching(variant: KernelSpec, values: Pointer, bar: Block, bits: Bits) -> int:
    """One of the actions whose value reaches `bar`, each as likely as the others."""
    # A look-up has no branch, so frequent ties cost nothing. The second one would slow double learning.
    if variant.actions <= 4:
        return one_of_four(reaching(values, variant.actions, bar), bits)
    if variant.actions <= 8 and not variant.double:
        return one_of_eight(reaching(values, variant.actions, bar), bits)
    count, chosen = count_reaching(variant, values, bar)
    if rarely(count != 1):
        skip = below(bits, count)
        chosen = 0
        for action in range(variant.actions - 1):
            skip -= values[action] >= simd.first(bar)
            chosen += skip >= 0
    return chosen


@inline
def epsilon_greedy_action(
    variant: KernelSpec, values: Pointer, epsilon: float, bits: Bits
) -> tuple[int, float]:
    """With chance ε any legal action, the greedy ones included; otherwise any of the best. Also its value."""
    best = best_value(variant, values)
    if variant.masked:
        bar = simd.repeated(LOWEST_LEGAL) if fraction(bits) < epsilon else best
        action = any_reaching(variant, values, bar, bits)
        return action, values[action]
    random, greedy = below(bits, variant.actions), any_reaching(variant, values, best, bits)
    # One test spelled in two ways, since the compiler turns a shared one into a branch.
    action = either(fraction(bits) < epsilon, random, greedy)
    return action, either(fraction(bits) >= epsilon, simd.first(best), values[random])


@inline
def mean_where(variant: KernelSpec, judged: Pointer, values: Pointer, bar: Block) -> float:
    """The mean of `judged` over the actions whose entry in `values` reaches `bar`."""
    count, only = count_reaching(variant, values, bar)
    if count == 1:
        return float(judged[only])
    total = 0.0
    for action in range(variant.actions):
        total += either(values[action] >= simd.first(bar), judged[action], 0.0)
    return total / count


@inline
def mean_value(variant: KernelSpec, values: Pointer) -> float:
    """The mean over the legal actions."""
    if variant.masked:
        return mean_where(variant, values, values, simd.repeated(LOWEST_LEGAL))
    return total_of(variant, values) * (1 / variant.actions)


@inline
def total_of(variant: KernelSpec, row: Pointer) -> float:
    total = -0.0
    for action in range(variant.actions):
        total += row[action]
    return total


@inline
def softmax_exponents(variant: KernelSpec, values: Pointer, temperature: float, exponents: Pointer) -> None:
    """exponents(a) = log₂ exp((Q(a) − max Q) / temperature)"""
    best = best_value(variant, values)
    sharpness = LOG2_E / max(temperature, 1e-300)
    for block in range(padded(variant.actions) // WIDTH):
        exponent = (block_of(values, block) - best) * sharpness
        simd.store(exponents + block * WIDTH, simd.larger(exponent, simd.repeated(LOWEST_EXPONENT)))


@inline
def weigh_softmax(variant: KernelSpec, exponents: Pointer, weights: Pointer) -> None:
    for block in range(padded(variant.actions) // WIDTH):
        simd.store(weights + block * WIDTH, power_of_two(block_of(exponents, block)))


@inline
def weigh_policy(variant: KernelSpec, values: Pointer, probabilities: Pointer, weights: Pointer) -> None:
    """The policy's probabilities of the actions legal now; if it gives them none, equal weights."""
    for action in range(variant.actions):
        weights[action] = probabilities[action] if values[action] >= LOWEST_LEGAL else 0.0
    if variant.masked and total_of(variant, weights) == 0:
        for action in range(variant.actions):
            weights[action] = values[action] >= LOWEST_LEGAL


@inline
def weighted_action(variant: KernelSpec, weights: Pointer, bits: Bits) -> int:
    """An action drawn in proportion to its weight."""
    drawn = fraction(bits) * total_of(variant, weights)
    chosen = 0
    total = -0.0
    for action in range(variant.actions - 1):
        total += weights[action]
        chosen += total <= drawn
    return chosen


@inline
def weighted_mean(variant: KernelSpec, weights: Pointer, values: Pointer) -> float:
    """The padding has weight 0."""
    sums, products = block_of(weights, 0), block_of(weights, 0) * block_of(values, 0)
    for block in range(1, padded(variant.actions) // WIDTH):
        sums = sums + block_of(weights, block)
        products = products + block_of(weights, block) * block_of(values, block)
    return float(simd.total(products) / simd.total(sums))
