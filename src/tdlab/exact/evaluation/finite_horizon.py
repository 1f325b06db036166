"""The values of a chain within a number of steps: r + γPr + ... + (γP)^(steps − 1) r."""

import math
from typing import Any, NamedTuple

import numpy as np

from tdlab.errors import InputError
from tdlab.exact.evaluation.markov_reward_process import Values
from tdlab.exact.linalg.csr import row_of_entry
from tdlab.exact.linalg.rounding import ROUNDING, largest
from tdlab.exact.linalg.solve_chain import PRECISION, Transitions
from tdlab.support.arrays import Floats

MAX_HORIZON = 10**12
MAX_WORK = 1e12
"""Entries × steps, for a chain that shows no sign of settling."""
DENSE_SPEEDUP = 25
"""About how much faster a dense product runs than a sparse one, for each multiplication."""
MAX_DENSE_ENTRIES = 30_000_000
STEPS_BETWEEN_CHECKS = 16
NEGLIGIBLE = 1e-100
"""Smaller probabilities are dropped, since their products would be subnormal numbers, which are slow."""


class _Sum(NamedTuple):
    total: Floats
    rounding: float
    """The relative error of each term."""
    tail_error: float = 0.0
    """Of the terms that were estimated."""


def values_within(
    transitions: Transitions, rewards: Floats, errors: Floats | None, gamma: float, steps: int, copies: int
) -> Values:
    """`copies` says that the chain is made of that many separate chains of one size, side by side."""
    found = _add_up(transitions, rewards, gamma, steps, copies)

    def total_errors() -> Floats:
        each_step = found.rounding * np.abs(rewards) + (0 if errors is None else errors)
        added = _add_up(transitions, each_step, gamma, steps, copies)
        dropped = NEGLIGIBLE * len(rewards) * steps**2 * largest(rewards)
        return 2 * (added.total + added.tail_error) + found.tail_error + dropped

    return Values.finite(found.total, total_errors)


def _add_up(transitions: Transitions, rewards: Floats, gamma: float, steps: int, copies: int) -> _Sum:
    if not rewards.any():
        return _Sum(rewards, 0)
    if len(transitions.stages) == 1 and np.diff(transitions.matrix.indptr).max() <= 1:
        return _by_doubling(gamma * transitions.matrix, rewards, steps, transitions.rounding)
    # Most chains settle early. Stepping gets as long to show it as doubling would take.
    size, patience = len(rewards) // copies, steps
    if size * len(rewards) <= MAX_DENSE_ENTRIES:
        doubling = size * size * len(rewards) * steps.bit_length() / DENSE_SPEEDUP
        patience = int(doubling / (transitions.n_entries + 2 * len(rewards) + 10_000))
    if found := _by_steps(transitions, rewards, gamma, steps, copies, patience):
        return found
    matrix, dense = transitions.matrix, np.zeros((len(rewards), size))
    dense[row_of_entry(matrix), matrix.indices % size] = gamma * matrix.data
    rounding = transitions.rounding + size * ROUNDING
    found = _by_doubling(dense.reshape(copies, size, size), rewards.reshape(copies, size, 1), steps, rounding)
    return found._replace(total=found.total.ravel())


def _by_steps(
    transitions: Transitions, rewards: Floats, gamma: float, steps: int, copies: int, patience: int
) -> _Sum | None:
    """Add up the steps until those that are left can be told to full precision."""
    total, term, entries = np.zeros_like(rewards), rewards, transitions.n_entries
    ends = transitions.ends.reshape(copies, -1).any(axis=1)
    for done in range(steps):
        if done % STEPS_BETWEEN_CHECKS == 0:
            if done >= patience < steps:
                return None
            # Each later term is an average of this one's entries, and of 0 if the chain can end.
            terms = term.reshape(copies, -1)
            low, high = terms.min(axis=1), terms.max(axis=1)
            low, high = np.where(ends, np.minimum(low, 0), low), np.where(ends, np.maximum(high, 0), high)
            left = discounted_steps(gamma, steps - done)
            guess = total + left * np.repeat((low + high) / 2, terms.shape[1])
            doubt = left * (high - low) / 2
            if (doubt <= PRECISION * np.abs(guess).reshape(copies, -1).max(axis=1)).all():
                return _Sum(guess, transitions.rounding * (done + 2), largest(doubt))
            if done > 1_000 and done * entries > MAX_WORK / 100 and left * entries > MAX_WORK:
                raise InputError(
                    f"horizon is {steps:,}, and this chain has not settled after {done:,} steps; "
                    f"give at most {int(MAX_WORK / entries):,}, or no horizon."
                )
        total += term
        term = gamma * transitions.expect(term)
    return _Sum(total, transitions.rounding * steps)


def discounted_steps(gamma: float, steps: int) -> float:
    """1 + γ + ... + γ^(steps − 1), without losing digits near γ = 1."""
    if gamma in (0, 1):
        return steps if gamma else min(steps, 1)
    return -math.expm1(steps * math.log(gamma)) / (1 - gamma)


def _by_doubling(power: Any, rewards: Floats, steps: int, rounding: float) -> _Sum:
    """The sum over 2n steps is the sum over n, plus Pⁿ times that."""
    total, block, span = np.zeros_like(rewards), rewards, 1
    while True:
        if steps & span:
            total = block + power @ total
        if 2 * span > steps:
            break
        block, span = block + power @ block, 2 * span
        power = power @ power
        probabilities = power if isinstance(power, np.ndarray) else power.data
        probabilities[probabilities < NEGLIGIBLE] = 0
        if not probabilities.any():
            total = block
            break
    # A reward t steps ahead has been through about t roundings.
    return _Sum(total, 2 * span * rounding)
