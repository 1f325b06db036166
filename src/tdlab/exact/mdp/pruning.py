"""Dropping the actions that can lead to a dead end."""

import numpy as np

from tdlab.exact.linalg.gth_elimination import Indices
from tdlab.jit.compiler import Kernel
from tdlab.support.arrays import Bools


@Kernel
def prune(indptr: Indices, arriving_pairs: Indices, allowed: Bools) -> None:
    """Forbid every pair that can lead to a state with no allowed action, until there is none."""
    n_states, n_actions = allowed.shape
    left, dead_ends, n_dead_ends = np.zeros(n_states, np.int64), np.empty(n_states, np.int64), 0
    for state in range(n_states):
        for action in range(n_actions):
            left[state] += allowed[state, action]
        if left[state] == 0:
            dead_ends[n_dead_ends] = state
            n_dead_ends += 1
    while n_dead_ends:
        n_dead_ends -= 1
        dead_end = dead_ends[n_dead_ends]
        for entry in range(indptr[dead_end], indptr[dead_end + 1]):
            state, action = arriving_pairs[entry] // n_actions, arriving_pairs[entry] % n_actions
            if allowed[state, action]:
                allowed[state, action] = False
                left[state] -= 1
                if left[state] == 0:
                    dead_ends[n_dead_ends] = state
                    n_dead_ends += 1
