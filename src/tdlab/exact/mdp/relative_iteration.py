"""Modified policy iteration for a discounted problem that never ends and mixes quickly.

There the differences between states' values settle long before the values do. So only those are iterated,
and the rise that all states have still to come is added at once (MacQueen's extrapolation).
"""

from functools import reduce

import numpy as np

from tdlab.exact.linalg.csr import times
from tdlab.exact.linalg.rounding import ROUNDING, largest
from tdlab.exact.mdp.relative_sweeps import NOT_COPIED, follow, improve
from tdlab.exact.mdp.value_iteration import Backup, take_rows
from tdlab.jit.pointers import Pointer
from tdlab.support.arrays import Floats, Ints

MAX_POLICIES = 30
MAX_SWEEPS = 500
PATIENCE = 6
"""A method gives up if so many sweeps do not halve its changes."""
_HELD_SWEEPS = 3
_WORTH_FINISHING = 100
"""Shrinking the changes by this much more costs about what one more sweep of all actions does."""


def relative_optimum(backup: Backup, actions: Ints, enough: float) -> tuple[Floats, float] | None:
    """Values and a bound on their Bellman residual, or None if they settle slowly. Improves `actions`."""
    # A policy that explores takes every action, so following it saves no work over backups of them all.
    found = None if backup.epsilon else _by_gauss_seidel(backup, actions, enough)
    return found or _by_jacobi(backup, actions, enough)


def _by_gauss_seidel(backup: Backup, actions: Ints, enough: float) -> tuple[Floats, float] | None:
    """The quicker way, but unstable where long paths lead to ever earlier states."""
    matrix, gamma, n_states = backup.mdp.parts, backup.gamma, len(actions)
    v, rewards = reduce(np.fmax, backup.rewards.T).copy(), np.empty(n_states)
    chosen = np.full(n_states + 1, NOT_COPIED), np.empty_like(matrix[1]), np.empty_like(matrix[2])
    policy = chosen, rewards, gamma, Pointer(v)
    sweep = follow.bind(*policy, 0.0)
    for _ in range(MAX_POLICIES):
        change, drift, n_changed = improve(
            matrix, backup.rewards, gamma, Pointer(v), actions, chosen, rewards
        )
        if change <= (final := _target(v, enough)):
            return v, change
        # The fewer actions changed, the more it pays to follow this policy to the end.
        target, changes = change * min(0.4, 2 * n_changed / n_states), []
        target = final if target < _WORTH_FINISHING * final else target
        while change > target:
            change, drift = sweep(*policy, drift)
            changes.append(change)
            if change > target and _stalled(changes):
                return None
        v += drift / (1 - gamma)
    return None


def _by_jacobi(backup: Backup, actions: Ints, enough: float) -> tuple[Floats, float] | None:
    gamma, first_pairs = backup.gamma, np.arange(0, backup.rewards.size, backup.rewards.shape[1])
    v, spans = np.zeros(len(actions)), []
    for _ in range(MAX_SWEEPS):
        rise = backup.apply(v, actions) - v
        if (residual := largest(rise)) <= _target(v, enough):
            return v, residual
        spans.append(float(np.ptp(rise)))
        if _stalled(spans, PATIENCE if backup.epsilon else 2):
            break
        v += rise
        if not backup.epsilon:
            chosen = take_rows(backup.mdp.transitions, first_pairs + actions)
            for _ in range(_HELD_SWEEPS):
                rise = gamma * times(chosen, rise)
                v += rise
        v += gamma / (1 - gamma) * (rise.min() + rise.max()) / 2
    return None


def _target(v: Floats, enough: float) -> float:
    return max(enough, 8 * ROUNDING * largest(v))


def _stalled(changes: list[float], patience: int = PATIENCE) -> bool:
    return len(changes) > patience and not changes[-1] < changes[-1 - patience] / 2
