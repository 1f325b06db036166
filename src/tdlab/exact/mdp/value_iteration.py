"""Value iteration, by Gauss-Seidel sweeps in an order that carries changes far."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from tdlab.exact.linalg.csr import Matrix, depth, from_parts, nearest_first, parts
from tdlab.exact.linalg.rounding import ROUNDING, largest
from tdlab.exact.mdp.backups import back_up, copy_rows, follow
from tdlab.exact.mdp.matrices import MDPMatrices
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.caching import lazy

HELD_SWEEPS = 8
PLAIN_SWEEPS = 40
FEW_ENTRIES = 20_000
"""Below this, setting up a cleverer method takes longer than plain sweeps do."""


@dataclass(frozen=True, eq=False)
class Backup:
    """v ← (1 − ε) max Q + ε mean Q, with Q = rewards + γPv and the maximum over the allowed actions."""

    mdp: MDPMatrices
    rewards: Floats
    """(states, actions), with NaN for an illegal pair."""
    allowed: Bools
    gamma: float
    epsilon: float
    tolerance: float = 0.0
    """By how much, relatively, an action must beat the one held in order to replace it."""

    @classmethod
    def of(cls, mdp: MDPMatrices, gamma: float, epsilon: float) -> "Backup":
        return cls(mdp, mdp.legal_rewards, mdp.legal, gamma, epsilon)

    @property
    def large(self) -> bool:
        return len(self.mdp.parts[2]) > FEW_ENTRIES

    def apply(self, v: Floats, actions: Ints) -> Floats:
        """The backup of every state from `v`. Improves `actions` in place."""
        new_v = np.empty_like(v)
        self._back_up(v, new_v, actions, False)
        return new_v

    def sweep_from_below(self, actions: Ints, enough: float) -> tuple[Floats, float]:
        """Values that start too low only rise, and the maximum passes each rise on at once.

        Gives them with a bound on their Bellman residual, as the last sweep's change is.
        """
        at_once = self.apply(np.zeros(len(actions)), actions)
        v = np.full(len(actions), min(at_once.min(), 0) / (1 - self.gamma))
        # Going back and forth suits ways that lead to earlier states and ways that lead to later ones.
        for count in range(0 if self.large else PLAIN_SWEEPS):
            if (change := self._back_up(v, v, actions, count % 2 == 1)) <= enough:
                return v, change
        self.sweep(v, actions, enough)
        return v, self.residual(v, actions)

    @lazy
    def _back_up(self) -> Callable[[Floats, Floats, Ints, bool], float]:
        tables = self.mdp.parts, self.rewards, self.allowed, self.gamma, self.epsilon, self.tolerance
        return partial(back_up.bind(*tables, np.empty(0), np.empty(0), np.empty(0, np.int64), False), *tables)

    def residual(self, v: Floats, actions: Ints) -> float:
        """The largest change that a backup makes to `v`. Improves `actions` in place."""
        return largest(self.apply(v, actions) - v)

    def sweep(self, v: Floats, actions: Ints, enough: float | None) -> None:
        """Improve `v` and `actions` in place, until no change is above `enough` or the sweeps run out.

        With `enough` None only the actions matter, and it stops once they have stood for a while.
        """
        n_states, n_actions = self.rewards.shape
        order, n_sweeps = self._order(self.apply(v, actions.copy()) - v)
        # Renumbered in that order, neighbours in the sweep are neighbours in memory.
        position = np.empty(n_states, np.int32)
        position[order] = np.arange(n_states)
        pairs = (order[:, None] * n_actions + np.arange(n_actions)).ravel()
        rows = take_rows(self.mdp.transitions, pairs)
        transitions = from_parts(rows.indptr, position.take(rows.indices), rows.data, n_states)
        rewards, values, held = self.rewards[order], v[order], actions[order]
        settings = self.gamma, self.epsilon, self.tolerance
        arguments = parts(transitions), rewards, self.allowed[order], *settings, values, values, held, False
        sweep_once = back_up.bind(*arguments)
        # Between sweeps of all actions come several of the held ones alone, which cost a fraction.
        n_held = HELD_SWEEPS if self.epsilon == 0 and transitions.nnz > FEW_ENTRIES else 0
        stood, before = 0, held.copy()
        for _ in range(max(n_sweeps // (1 + n_held // 2), 200_000 // (transitions.nnz + 1_000))):
            if sweep_once(*arguments) <= max(enough or 0, 4 * ROUNDING * largest(values)):
                break
            if enough is None:
                stood, before = stood + 1 if np.array_equal(held, before) else 0, held.copy()
                if stood > 2:
                    break
            if n_held:
                pairs = np.arange(0, n_states * n_actions, n_actions) + held
                follow(parts(take_rows(transitions, pairs)), rewards.take(pairs), self.gamma, values, n_held)
        v[order], actions[order] = values, held

    def _order(self, residuals: Floats) -> tuple[Ints, int]:
        """The states by distance from the largest Bellman residuals, so that one sweep reaches all.

        Also how many sweeps cost as much as an exact evaluation: few if the graph is shallow or narrow.
        """
        n = len(residuals)
        order, previous = nearest_first(
            self.mdp.predecessors, residuals >= residuals.max() - abs(residuals.max()) / 2
        )
        deep = depth(order, previous, 50 * n**0.5)
        left_out = np.ones(n, np.bool_)
        left_out[order] = False
        return np.append(order, np.flatnonzero(left_out)), 10 + min(2 * deep, 6 * n // deep)


def take_rows(matrix: Matrix, rows: Ints) -> Matrix:
    """`matrix[rows]`, with less work around it than SciPy's."""
    size = int((matrix.indptr[1:].take(rows) - matrix.indptr.take(rows)).sum())
    copied = np.empty(len(rows) + 1, np.uint32), np.empty(size, np.uint32), np.empty(size)
    copy_rows(parts(matrix), rows, copied)
    return from_parts(*copied, matrix.shape[1])
