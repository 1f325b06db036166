"""Value iteration, in the two forms that are quick: ordered sweeps, and sweeps with a jump to their limit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from tdlab.exact.linalg.csr import ROUNDING, Matrix, depth, from_parts, largest, nearest_first, parts
from tdlab.exact.mdp.backups import back_up, choose_greedily, copy_rows, follow, pass_on
from tdlab.exact.mdp.matrices import MDPMatrices
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.cached_property import lazy

MAX_ROUNDS = 30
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
        self._back_up(v, new_v, actions)
        return new_v

    def sweep_from_below(self, actions: Ints, enough: float) -> Floats:
        """Values that start too low only rise, and the maximum passes each rise on at once."""
        at_once = self.apply(np.zeros(len(actions)), actions)
        v = np.full(len(actions), min(at_once.min(), 0) / (1 - self.gamma))
        if self.large or not any(self._back_up(v, v, actions) <= enough for _ in range(PLAIN_SWEEPS)):
            self.sweep(v, actions, enough)
        return v

    @lazy
    def _back_up(self) -> Callable[[Floats, Floats, Ints], float]:
        tables = (
            *self.mdp.parts,
            self.rewards,
            self.allowed,
            self.gamma,
            self.epsilon,
            self.tolerance,
        )
        return partial(back_up.bind(*tables, np.empty(0), np.empty(0), np.empty(0, np.int64)), *tables)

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
        transitions = _rows(self.mdp.transitions, (order[:, None] * n_actions + np.arange(n_actions)).ravel())
        transitions = from_parts(
            transitions.indptr, position.take(transitions.indices), transitions.data, n_states
        )
        rewards, values, held = self.rewards[order], v[order], actions[order]
        settings = self.gamma, self.epsilon, self.tolerance
        arguments = *parts(transitions), rewards, self.allowed[order], *settings, values, values, held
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
                follow(*parts(_rows(transitions, pairs)), rewards.take(pairs), self.gamma, values, n_held)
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

    def extrapolate(self, actions: Ints, enough: float) -> tuple[Floats, float] | None:
        """The fixed point and its residual, for a discounted problem with no endings that mixes quickly.

        There the changes soon become the same in every state, and all later ones can be added at once.
        """
        n_states, n_actions = self.rewards.shape
        (v, change, spare), gamma = np.zeros((3, n_states)), self.gamma
        step = (
            np.empty(n_states + 1, np.uint32),
            np.empty_like(self.mdp.parts[1]),
            np.empty_like(self.mdp.parts[2]),
        )
        for _ in range(MAX_ROUNDS):
            before = actions.copy()
            if self.epsilon:
                change = self.apply(v, actions) - v
            else:
                choose_greedily(self.mdp.parts, self.rewards, gamma, v, change, actions, step)
            low, high = float(change.min()), float(change.max())
            residual = max(high, -low)
            if residual <= (target := max(enough, 8 * ROUNDING * (largest(v) + residual))):
                return v, residual
            if self.epsilon:
                probabilities = self.mdp.exploring(actions, self.epsilon).ravel()
                indptr, pairs = np.arange(n_states + 1) * n_actions, np.arange(len(probabilities))
                step = parts(from_parts(indptr, pairs, probabilities, len(pairs)) @ self.mdp.transitions)
            v += change
            # The fewer actions changed, the more it pays to follow this policy to the end.
            spread = high - low
            target = max(target, spread * min(0.4, 2 * float(np.mean(actions != before))))
            while spread > target:
                earlier = spread
                for _ in range(3):
                    spread, change, spare = pass_on(step, gamma, change, spare, v), spare, change
                if spread > max(0.75 * earlier, target):
                    return None
            v += gamma / (1 - gamma) * change.mean()
        return None


def _rows(matrix: Matrix, rows: Ints) -> Matrix:
    """`matrix[rows]`, with less work around it than SciPy's."""
    size = int((matrix.indptr[1:].take(rows) - matrix.indptr.take(rows)).sum())
    copied = np.empty(len(rows) + 1, np.uint32), np.empty(size, np.uint32), np.empty(size)
    copy_rows(parts(matrix), rows, copied)
    return from_parts(*copied, matrix.shape[1])
