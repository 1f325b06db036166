"""Gauss-Seidel sweeps for a problem that never ends.

Each takes from every backup a `drift`: γ times the mean rise of the values so far. That removes the part of
the error that all states share, which a plain sweep shrinks only by γ.
"""

import numpy as np

from tdlab.exact.linalg.gth_elimination import Parts
from tdlab.exact.mdp.backups import ONE, copy_row
from tdlab.jit.compiler import Kernel, inline
from tdlab.jit.pointers import Pointer
from tdlab.jit.primitives import prefetch
from tdlab.support.arrays import Floats, Ints

NOT_COPIED = np.uint32(2**32 - 1)
"""Fills the `indptr` of the chosen rows at first."""
_STATES_IN_CACHE = 40_000
_ENTRIES_AHEAD = np.uint64(32)


@Kernel
def improve(
    matrix: Parts,
    rewards: Floats,
    gamma: float,
    v: Pointer,
    actions: Ints,
    chosen: Parts,
    chosen_rewards: Floats,
) -> tuple[float, float, int]:
    """A sweep of all actions: (a bound on the Bellman residual after it, the drift, the actions changed).

    The rows of the best `actions` are kept in `chosen`, copied while they are in the cache.
    """
    indptr, chosen_indptr = matrix[0], chosen[0]
    n_actions, share = np.uint64(rewards.shape[1]), gamma / len(actions)
    change, drift, largest_drift, n_changed, free = 0.0, 0.0, 0.0, 0, np.uint64(0)
    for state in range(np.uint64(len(actions))):
        best, best_action = -np.inf, np.uint64(0)
        for action in range(n_actions):
            pair = state * n_actions + action
            q = rewards[state, action] + gamma * _row_times(matrix, pair, v, len(actions))
            best_action += np.uint64(q > best) * (action - best_action)
            best = max(best, q)
        rise = best - v[state] - drift
        v[state] += rise
        change, largest_drift = max(change, abs(rise)), max(largest_drift, abs(drift))
        drift += share * rise

        pair, changed = state * n_actions + best_action, np.int64(best_action) != actions[state]
        if changed or chosen_indptr[state] != free:
            actions[state], chosen_indptr[state] = best_action, free
            chosen_rewards[state] = rewards[state, best_action]
            copy_row(matrix, pair, chosen, free)
        n_changed += changed
        free += np.uint64(indptr[pair + ONE] - indptr[pair])
    chosen_indptr[-1] = free
    # A value differs from its backup by the drift, and by the changes made after it.
    return largest_drift + change, drift, n_changed


@Kernel
def follow(matrix: Parts, rewards: Floats, gamma: float, v: Pointer, drift: float) -> tuple[float, float]:
    """A sweep with a single action in each state: (the largest change, the new drift)."""
    change, share = 0.0, gamma / len(rewards)
    for state in range(np.uint64(len(rewards))):
        rise = rewards[state] + gamma * _row_times(matrix, state, v, len(rewards)) - v[state] - drift
        v[state] += rise
        change, drift = max(change, abs(rise)), drift + share * rise
    return change, drift


@inline
def _row_times(matrix: Parts, row: int | np.uint64, v: Pointer, n_states: int) -> float:
    """Where states mix quickly, next states lie far apart in memory, so their values are fetched early."""
    indptr, indices, data = matrix
    entry, stop, total = np.uint64(indptr[row]), indptr[row + ONE], 0.0
    last = np.uint64(len(indices) - 1)
    while entry != stop:
        if n_states > _STATES_IN_CACHE:
            prefetch(v + np.int64(indices[min(entry + _ENTRIES_AHEAD, last)]))
        total += data[entry] * v[indices[entry]]
        entry = np.uint64(np.uint32(entry + ONE))
    return total
