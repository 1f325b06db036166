"""Choosing an action from a row of action values: ε-greedy, softmax, or by a fixed policy."""

import numpy as np

from tdlab.kernels import blocks
from tdlab.kernels.blocks import WIDTH, Block
from tdlab.kernels.compiler import piece
from tdlab.kernels.pointers import Flat, either, rarely
from tdlab.kernels.powers import LOG2_E, power_of_two
from tdlab.kernels.random import Bits, below, fraction
from tdlab.kernels.state import ILLEGAL, Variant
from tdlab.kernels.table import padded

LOWEST_LEGAL = ILLEGAL / 2
_FACES = 12
"""A die with this many faces picks evenly among 1, 2, 3 or 4 things."""


def _picks(face: int) -> int:
    """For each subset of a block, two bits that say which of its members this face of the die picks."""
    subsets = [[place for place in range(WIDTH) if subset >> place & 1] for subset in range(1, 2**WIDTH)]
    return sum(members[face * len(members) // _FACES] << 2 * at for at, members in enumerate(subsets, 1))


_PICKS = np.array([_picks(face) for face in range(_FACES)], np.int64)


@piece
def block_of(values: Flat, block: int) -> Block:
    return blocks.load(values + block * WIDTH, WIDTH, 0.0)


@piece
def best_value(variant: Variant, values: Flat) -> Block:
    """maxₐ Q(s, a), in every place of a block."""
    best = block_of(values, 0)
    for block in range(1, padded(variant.actions) // WIDTH):
        best = blocks.larger(best, block_of(values, block))
    return blocks.largest(best)


@piece
def count_reaching(variant: Variant, values: Flat, bar: Block) -> tuple[int, int]:
    """How many actions have a value that reaches `bar`, and one of them."""
    count = 0
    chosen = 0
    for block in range(padded(variant.actions) // WIDTH):
        reached = blocks.at_least(block_of(values, block), bar)
        count += blocks.count_bits(reached)
        lowest = block * WIDTH + blocks.lowest_bit(reached)
        chosen = either(reached != 0, lowest, chosen) if block else lowest
    return count, chosen


@piece
def any_reaching(variant: Variant, values: Flat, bar: Block, bits: Bits) -> int:
    """One of the actions whose value reaches `bar`, each as likely as the others."""
    if variant.actions <= WIDTH:  # a look-up has no branch, so that frequent ties cost nothing
        subset = blocks.at_least(block_of(values, 0), bar)
        return int(_PICKS[np.uint64(below(bits, _FACES))] >> 2 * subset & 3)
    count, chosen = count_reaching(variant, values, bar)
    if rarely(count != 1):
        skip = below(bits, count)
        chosen = 0
        for action in range(variant.actions - 1):
            skip -= values[action] >= blocks.first(bar)
            chosen += skip >= 0
    return chosen


@piece
def epsilon_greedy_action(variant: Variant, values: Flat, epsilon: float, bits: Bits) -> tuple[int, float]:
    """With chance ε any legal action, the greedy ones included; otherwise any of the best. Also its value."""
    best = best_value(variant, values)
    if variant.masked:
        bar = blocks.repeated(LOWEST_LEGAL) if fraction(bits) < epsilon else best
        action = any_reaching(variant, values, bar, bits)
        return action, values[action]
    random, greedy = below(bits, variant.actions), any_reaching(variant, values, best, bits)
    # One test spelled in two ways, since the compiler turns a shared one into a branch.
    action = either(fraction(bits) < epsilon, random, greedy)
    return action, either(fraction(bits) >= epsilon, blocks.first(best), values[random])


@piece
def mean_where(variant: Variant, judged: Flat, values: Flat, bar: Block) -> float:
    """The mean of `judged` over the actions whose entry in `values` reaches `bar`."""
    count, only = count_reaching(variant, values, bar)
    if count == 1:
        return float(judged[only])
    total = 0.0
    for action in range(variant.actions):
        total += either(values[action] >= blocks.first(bar), judged[action], 0.0)
    return total / count


@piece
def mean_value(variant: Variant, values: Flat) -> float:
    """The mean over the legal actions."""
    if variant.masked:
        return mean_where(variant, values, values, blocks.repeated(LOWEST_LEGAL))
    return total_of(variant, values) * (1 / variant.actions)


@piece
def total_of(variant: Variant, row: Flat) -> float:
    total = -0.0
    for action in range(variant.actions):
        total += row[action]
    return total


@piece
def softmax_exponents(variant: Variant, values: Flat, temperature: float, exponents: Flat) -> None:
    """exponents(a) = log₂ exp((Q(a) − max Q) / temperature)"""
    best = best_value(variant, values)
    sharpness = LOG2_E / max(temperature, 1e-300)
    for block in range(padded(variant.actions) // WIDTH):
        blocks.store(exponents + block * WIDTH, (block_of(values, block) - best) * sharpness)


@piece
def weigh_softmax(variant: Variant, exponents: Flat, weights: Flat) -> None:
    for block in range(padded(variant.actions) // WIDTH):
        blocks.store(weights + block * WIDTH, power_of_two(block_of(exponents, block)))


@piece
def weigh_policy(variant: Variant, values: Flat, probabilities: Flat, weights: Flat) -> None:
    """The policy's probabilities of the actions legal now; if it gives them none, equal weights."""
    for action in range(variant.actions):
        weights[action] = probabilities[action] if values[action] >= LOWEST_LEGAL else 0.0
    if variant.masked and total_of(variant, weights) == 0:
        for action in range(variant.actions):
            weights[action] = values[action] >= LOWEST_LEGAL


@piece
def weighted_action(variant: Variant, weights: Flat, bits: Bits) -> int:
    """An action drawn in proportion to its weight."""
    drawn = fraction(bits) * total_of(variant, weights)
    chosen = 0
    total = -0.0
    for action in range(variant.actions - 1):
        total += weights[action]
        chosen += total <= drawn
    return chosen


@piece
def weighted_mean(variant: Variant, weights: Flat, values: Flat) -> float:
    """The padding has weight 0."""
    products = block_of(weights, 0) * block_of(values, 0)
    for block in range(1, padded(variant.actions) // WIDTH):
        products = products + block_of(weights, block) * block_of(values, block)
    return float(blocks.total(products)) / total_of(variant, weights)
