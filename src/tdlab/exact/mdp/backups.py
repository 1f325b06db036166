"""Bellman backups, state by state."""

import numpy as np

from tdlab.exact.linalg.gth_elimination import Parts
from tdlab.jit.compiler import Kernel, inline
from tdlab.support.arrays import Bools, Floats, Ints

ONE = np.uint64(1)
"""A signed 1 would make the sum with an unsigned index a float."""


@Kernel
def back_up(
    matrix: Parts,
    rewards: Floats,
    allowed: Bools,
    gamma: float,
    epsilon: float,
    tolerance: float,
    v: Floats,
    new_v: Floats,
    actions: Ints,
    backwards: bool,
) -> float:
    """One sweep over the states. Gives the largest change.

    With `new_v` the same array as `v`, each state sees the new values before it (Gauss-Seidel). A state
    keeps its action unless an allowed one beats it by more than `tolerance`, relative to the terms of its
    sum. An illegal pair has the reward NaN.
    """
    indptr, indices, data = matrix
    n_actions, change = np.uint64(rewards.shape[1]), 0.0  # an unsigned index is not tested for its sign
    q = np.empty(rewards.shape[1])
    for count in range(len(v)):
        state = np.uint64(len(v) - 1 - count if backwards else count)
        best, best_action = -np.inf, 0
        for action in range(n_actions):
            pair = state * n_actions + action
            q[action] = value = rewards[state, action] + gamma * _row_times(matrix, pair, v)
            if allowed[state, action]:  # without a branch on the values, which would be hard to predict
                best_action += (value > best) * (np.int64(action) - best_action)
                best = max(best, value)

        held = np.uint64(actions[state])
        margin = 0.0
        if tolerance > 0 and best > q[held]:
            pair = state * n_actions + held
            margin = abs(rewards[state, held]) + abs(best)
            for entry in range(indptr[pair], indptr[pair + ONE]):
                margin += data[entry] * abs(v[indices[entry]])
        actions[state] += (best > q[held] + tolerance * margin) * (best_action - actions[state])
        value = q[np.uint64(actions[state])]
        if epsilon > 0:
            total, n_legal = 0.0, 0
            for action in range(n_actions):
                if not np.isnan(q[action]):
                    total, n_legal = total + q[action], n_legal + 1
            value = (1 - epsilon) * value + epsilon * total / n_legal
        change = max(change, abs(value - v[state]))
        new_v[state] = value
    return change


@Kernel
def follow(matrix: Parts, rewards: Floats, gamma: float, v: Floats, sweeps: int) -> None:
    """Gauss-Seidel sweeps with a single action in each state."""
    for _ in range(sweeps):
        for state in range(np.uint64(len(v))):
            v[state] = rewards[state] + gamma * _row_times(matrix, state, v)


@Kernel
def copy_rows(matrix: Parts, rows: Ints, out: Parts) -> None:
    """Fill `out` with these rows of a sparse matrix."""
    free, out[0][0] = np.uint64(0), 0
    for index in range(len(rows)):
        out[0][index + 1] = free = copy_row(matrix, np.uint64(rows[index]), out, free)


@inline
def _row_times(matrix: Parts, row: int | np.uint64, v: Floats) -> float:
    indptr, indices, data = matrix
    entry, stop, total = np.uint64(indptr[row]), indptr[row + ONE], 0.0
    while entry != stop:  # a range would be unrolled, which costs more than it gains on so few
        total += data[entry] * v[indices[entry]]
        entry = np.uint64(np.uint32(entry + ONE))
    return total


@inline
def copy_row(matrix: Parts, row: np.uint64, out: Parts, free: np.uint64) -> np.uint64:
    """Copy a row's entries to `out` from the place `free`. Gives the next free place."""
    (indptr, indices, data), (_, out_indices, out_data) = matrix, out
    entry, stop = np.uint64(indptr[row]), indptr[row + ONE]
    while entry != stop:
        out_indices[free], out_data[free] = indices[entry], data[entry]
        entry, free = np.uint64(np.uint32(entry + ONE)), free + ONE
    return free
