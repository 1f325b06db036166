"""Bellman backups, state by state."""

import numpy as np

from tdlab.exact.linalg.gth_elimination import Indices
from tdlab.jit.compiler import Kernel
from tdlab.support.arrays import Bools, Floats, Ints

Parts = tuple[Indices, Indices, Floats]


@Kernel
def back_up(
    indptr: Indices,
    next_states: Indices,
    probabilities: Floats,
    rewards: Floats,
    allowed: Bools,
    gamma: float,
    epsilon: float,
    tolerance: float,
    v: Floats,
    new_v: Floats,
    actions: Ints,
) -> float:
    """One sweep over the states. Gives the largest change.

    With `new_v` the same array as `v`, each state sees the new values before it (Gauss-Seidel). A state
    keeps its action unless an allowed one beats it by more than `tolerance`, relative to the terms of its
    sum. An illegal pair has the reward NaN.
    """
    n_actions, change = np.uint64(rewards.shape[1]), 0.0  # an unsigned index is not tested for its sign
    q, one = np.empty(rewards.shape[1]), np.uint64(1)
    for state in range(np.uint64(len(v))):
        held = np.uint64(actions[state])
        best, best_action, total, n_legal = -np.inf, 0, 0.0, 0
        entry = np.uint64(indptr[state * n_actions])
        for action in range(n_actions):
            stop, expected = indptr[state * n_actions + action + one], 0.0
            while entry != stop:  # a range would be unrolled, which costs more than it gains on so few
                expected += probabilities[entry] * v[next_states[entry]]
                entry = np.uint64(np.uint32(entry + one))
            q[action] = rewards[state, action] + gamma * expected
            if epsilon > 0 and not np.isnan(q[action]):
                total += q[action]
                n_legal += 1
            if allowed[state, action]:  # without a branch on the values, which would be hard to predict
                best_action += (q[action] > best) * (np.int64(action) - best_action)
                best = max(best, q[action])

        kept, held_pair = q[held], state * n_actions + held
        margin = 0.0
        if tolerance > 0 and best > kept:
            margin = abs(rewards[state, held]) + abs(best)
            for term in range(indptr[held_pair], indptr[held_pair + one]):
                margin += probabilities[term] * abs(v[next_states[term]])
        actions[state] += (best > kept + tolerance * margin) * (best_action - actions[state])
        value = q[np.uint64(actions[state])]
        if epsilon > 0:
            value = (1 - epsilon) * value + epsilon * total / n_legal
        change = max(change, abs(value - v[state]))
        new_v[state] = value
    return change


@Kernel
def follow(
    indptr: Indices,
    next_states: Indices,
    probabilities: Floats,
    rewards: Floats,
    gamma: float,
    v: Floats,
    sweeps: int,
) -> None:
    """Gauss-Seidel sweeps with a single action in each state."""
    for _ in range(sweeps):
        for state in range(np.uint64(len(v))):
            expected = 0.0
            for entry in range(indptr[state], indptr[state + np.uint64(1)]):
                expected += probabilities[entry] * v[next_states[entry]]
            v[state] = rewards[state] + gamma * expected


@Kernel
def choose_greedily(
    matrix: Parts, rewards: Floats, gamma: float, v: Floats, change: Floats, actions: Ints, chosen: Parts
) -> None:
    """A plain backup's `change`, its `actions`, and their rows, copied while they are in the cache."""
    (indptr, indices, data), (out_indptr, out_indices, out_data) = matrix, chosen
    n_actions, one = np.uint64(rewards.shape[1]), np.uint64(1)
    entry, free, out_indptr[0] = np.uint64(0), np.uint64(0), 0
    for state in range(np.uint64(len(v))):
        best, best_action = -np.inf, np.uint64(0)
        for action in range(n_actions):
            stop, expected = indptr[state * n_actions + action + one], 0.0
            while entry != stop:
                expected += data[entry] * v[indices[entry]]
                entry = np.uint64(np.uint32(entry + one))
            q = rewards[state, action] + gamma * expected
            best_action += np.uint64(q > best) * (action - best_action)
            best = max(best, q)
        change[state], actions[state], pair = best - v[state], best_action, state * n_actions + best_action
        source, stop = np.uint64(indptr[pair]), indptr[pair + one]
        while source != stop:
            out_indices[free], out_data[free] = indices[source], data[source]
            source, free = np.uint64(np.uint32(source + one)), free + one
        out_indptr[state + one] = free


@Kernel
def pass_on(matrix: Parts, gamma: float, change: Floats, next_change: Floats, v: Floats) -> float:
    """Set `next_change` to γP `change` and add it to `v`. Gives its spread."""
    indptr, indices, data = matrix
    low, high, entry, one = np.inf, -np.inf, np.uint64(0), np.uint64(1)
    for state in range(np.uint64(len(v))):
        stop, expected = indptr[state + one], 0.0
        while entry != stop:
            expected += data[entry] * change[indices[entry]]
            entry = np.uint64(np.uint32(entry + one))
        next_change[state] = expected = gamma * expected
        v[state] += expected
        low, high = min(low, expected), max(high, expected)
    return high - low


@Kernel
def copy_rows(matrix: Parts, rows: Ints, out: Parts) -> None:
    """Fill `out` with these rows of a sparse matrix."""
    indptr, indices, data = matrix
    out_indptr, out_indices, out_data = out
    free = out_indptr[0] = np.uint32(0)
    for index in range(len(rows)):
        row = np.uint32(rows[index])
        for entry in range(indptr[row], indptr[row + np.uint32(1)]):
            out_indices[free], out_data[free] = indices[entry], data[entry]
            free = np.uint32(free + 1)
        out_indptr[index + 1] = free
