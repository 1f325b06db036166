"""The worth of a chain within a number of steps: r + γPr + ... + (γP)^(steps − 1) r."""

from typing import Any

import numpy as np

from tdlab.errors import InputError
from tdlab.exact.evaluation.markov_reward_process import Values
from tdlab.exact.linalg.csr import ROUNDING, largest, row_of_entry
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
"""Smaller ones are dropped, since their products would be subnormal numbers, which are slow."""


def values_within(
    transitions: Transitions, rewards: Floats, gamma: float, steps: int, copies: int = 1
) -> Values:
    """`copies` says that the chain is made of that many separate chains of one size, side by side."""
    size = len(rewards) // copies
    if not rewards.any():
        total, error = rewards, 0.0
    elif len(transitions.stages) == 1 and np.diff(transitions.matrix.indptr).max() <= 1:
        total, error = _by_doubling(gamma * transitions.matrix, rewards, steps, 1)
    else:
        # Most chains settle early. Stepping gets as long to show it as doubling would take.
        patience = steps
        if size * len(rewards) <= MAX_DENSE_ENTRIES:
            doubling = size * size * len(rewards) * steps.bit_length() / DENSE_SPEEDUP
            patience = int(doubling / (transitions.n_entries + 2 * len(rewards) + 10_000))
        total, error = _by_steps(transitions, rewards, gamma, steps, copies, patience) or _by_dense_doubling(
            transitions, rewards, gamma, steps, copies
        )
    return Values.finite(total, lambda: error)


def _by_steps(
    transitions: Transitions, rewards: Floats, gamma: float, steps: int, copies: int, patience: int
) -> tuple[Floats, float] | None:
    """Add up the steps until those that are left can be told to full precision."""
    total, term, rounding = np.zeros_like(rewards), rewards, 0.0
    ends = transitions.ends.reshape(copies, -1).any(axis=1)
    for done in range(steps):
        if done % STEPS_BETWEEN_CHECKS == 0:
            if done >= patience < steps:
                return None
            # Each later term is an average of this one's entries, and of 0 if the chain can end.
            terms = term.reshape(copies, -1)
            low, high = terms.min(axis=1), terms.max(axis=1)
            low, high = np.where(ends, np.minimum(low, 0), low), np.where(ends, np.maximum(high, 0), high)
            left = steps - done if gamma == 1 else (1 - gamma ** (steps - done)) / (1 - gamma)
            guess = total + left * np.repeat((low + high) / 2, terms.shape[1])
            doubt = left * (high - low) / 2
            rounding += transitions.rounding * largest(term) * STEPS_BETWEEN_CHECKS
            if (doubt <= PRECISION * np.abs(guess).reshape(copies, -1).max(axis=1)).all():
                return guess, largest(doubt) + rounding * (done + 1) + transitions.rounding * done * largest(
                    guess
                )
            if (
                done > 1_000
                and done * transitions.n_entries > MAX_WORK / 100
                and (left * transitions.n_entries > MAX_WORK)
            ):
                raise InputError(
                    f"horizon is {steps:,}, and this chain has not settled after {done:,} steps; "
                    f"give at most {int(MAX_WORK / transitions.n_entries):,}, or no horizon."
                )
        total += term
        term = gamma * transitions.expect(term)
    return total, rounding * steps


def _by_dense_doubling(
    transitions: Transitions, rewards: Floats, gamma: float, steps: int, copies: int
) -> tuple[Floats, float]:
    matrix, size = transitions.matrix, len(rewards) // copies
    dense = np.zeros((len(rewards), size))
    dense[row_of_entry(matrix), matrix.indices % size] = gamma * matrix.data
    total, error = _by_doubling(
        dense.reshape(copies, size, size), rewards.reshape(copies, size, 1), steps, size
    )
    return total.ravel(), error


def _by_doubling(power: Any, rewards: Floats, steps: int, row_length: int) -> tuple[Floats, float]:
    """The sum over 2n steps is the sum over n, plus Pⁿ times that."""
    total, block, size, span = np.zeros_like(rewards), rewards, np.abs(rewards), 1
    while True:
        if steps & span:
            total = block + power @ total
        if 2 * span > steps:
            break
        block, size, span = block + power @ block, size + power @ size, 2 * span
        power = power @ power
        probabilities = power if isinstance(power, np.ndarray) else power.data
        probabilities[probabilities < NEGLIGIBLE] = 0
        if not probabilities.any():
            total = block
            break
    # A reward t steps ahead has been through about t roundings.
    return total, 4 * largest(size) * ROUNDING * (row_length + 2) * span
