"""Branch and bound over deterministic policies.

Fixing the action of some rows, and letting the agent see the state in all the others, gives an MDP whose
optimum bounds every policy that agrees with those rows (Littman, 1994). Every bound is rounded up.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tdlab.exact.linalg.rounding import ROUNDING
from tdlab.exact.pomdp.search_kernels import (
    StateMemoryGraph,
    bound_gain,
    bound_value,
    cap_cut_off,
    most_contested,
)
from tdlab.exact.solving import Solution
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats

_LINKS_PER_CALL = 20_000_000
"""Compiled code cannot be interrupted, so each call is kept short."""
_SAVED_VALUES = 20_000_000
"""Deeper forks start from an ancestor's values, which serve them too, to keep memory small."""
CALL_COST = 10_000
"""Work is counted in links swept. This is about what a call from Python costs."""


def size(graph: StateMemoryGraph) -> int:
    """The work of one sweep."""
    return len(graph.transition_node) + len(graph.observation_row) * int(graph.reward.shape[1])


def sweeps_per_call(graph: StateMemoryGraph) -> int:
    return max(1, min(100, _LINKS_PER_CALL // size(graph)))


def reward_rounding(model: Model) -> Floats:
    """(states, actions): a bound on the rounding in each expected reward."""
    outcomes = model.outcomes
    sizes = np.bincount(outcomes.pair, outcomes.probability * np.abs(outcomes.reward), model.legal.size)
    errors: Floats = ROUNDING * (32 + np.diff(model.offsets)) * sizes
    return errors.reshape(model.legal.shape)


class Relaxation:
    """Bounds the value of the policies that keep to `allowed[row, action]`, or `by_gain` their gain."""

    def __init__(self, model: Model, graph: StateMemoryGraph, full_state: Solution, by_gain: bool) -> None:
        self.gamma, self._by_gain = float(model.gamma), by_gain
        terms = np.diff(model.offsets).max() + np.diff(graph.observation_indptr).max()
        self._rounding = ROUNDING * float(16 + terms)
        reward = graph.reward + reward_rounding(model)[graph.state]
        self.graph = graph._replace(reward=np.where(by_gain & (graph.ending > 0), -np.inf, reward))
        self.q, self._sweeps = np.empty_like(reward), sweeps_per_call(graph)

        v = full_state.v + np.where(np.isfinite(full_state.v), full_state.error_bound, 0)
        v = v[graph.state[graph.observation_target]]
        unbounded = np.isposinf(v).any()
        if unbounded:  # beside +inf, -inf would make the sums undefined
            v = np.where(np.isfinite(v), v, np.inf)
        v = np.maximum(v * (1 + self._rounding), v * (1 - self._rounding))
        ceiling = np.add.reduceat(graph.observation_probability * v, graph.observation_indptr[:-1])
        self.first_values: Floats = np.zeros_like(ceiling) if by_gain else ceiling
        self.first_bound = float(self.graph.reward.max() if by_gain else ceiling[0])
        self._escapes = None if unbounded or self.gamma < 1 else (graph.ending > 0) | (reward >= 0)
        stopping = 1 - self.gamma + self.gamma * float(graph.ending.max())
        self._extrapolation = max(1 - stopping - 1e-12, 0) / stopping if self.gamma < 1 else 0.0

    def bound(self, allowed: Bools, values: Floats, floor: float) -> tuple[float, int]:
        """Sweep `values` and `q` until the bound is down to `floor` or stalls. Gives it, and the sweeps."""
        graph, rounding, sweeps = self.graph, self._rounding, self._sweeps
        if self._by_gain:
            return bound_gain(graph, rounding, allowed, values, self.q, floor, sweeps)
        if floor == -np.inf and self._escapes is not None:
            cap_cut_off(graph, allowed, self._escapes, values, -np.inf)
        elif floor == 0:
            cap_cut_off(graph, allowed, graph.reward > 0, values, 0.0)
        return bound_value(
            graph, self.gamma, rounding, self._extrapolation, allowed, values, self.q, floor, sweeps
        )


@dataclass
class _Fork:
    row: int
    untried: list[int]
    """The most promising action is last."""
    allowed: Bools
    """What the row allowed before the fork."""
    values: Floats
    bound: float


class Tree:
    """A depth-first search of the policies within `allowed`, one branch at a time.

    `score` is called with each policy that the bounds cannot rule out, and gives a bound on it; the rows
    that it leaves open are never met. A row gains in `weights` when even its best action is ruled out, so
    that a later tree forks on it sooner.
    """

    def __init__(
        self, relaxation: Relaxation, allowed: Bools, weights: Floats, score: Callable[[Bools], float]
    ) -> None:
        self._relaxation, self._weights, self._score = relaxation, weights, score
        self._allowed, self._values = allowed.copy(), relaxation.first_values.copy()
        self._regret, self._size = np.empty(allowed.shape), size(relaxation.graph)
        self._forks: list[_Fork] = []
        self._examined, self._current = -np.inf, relaxation.first_bound
        graph, gamma, q = relaxation.graph, relaxation.gamma, relaxation.q
        self._arguments = graph, gamma, self._allowed, q, weights, self._regret
        self._most_contested = most_contested.bind(*self._arguments)
        self.finished = False

    @property
    def bound(self) -> float:
        """No policy of the tree, examined or not, scores more."""
        return max(self._examined, self._current, *(fork.bound for fork in self._forks if fork.untried))

    def advance(self, floor: float) -> int:
        """Examine the next branch, looking for policies that score above `floor`. Gives the work done."""
        bound, sweeps = self._relaxation.bound(self._allowed, self._values, floor)
        bound, work, forks = min(bound, self._current), sweeps * self._size + CALL_COST, self._forks
        if bound <= floor:
            self._examined = max(self._examined, bound)
            if forks and len(forks[-1].untried) + 1 == forks[-1].allowed.sum():
                self._weights[forks[-1].row] += 1
        elif (row := self._most_contested(*self._arguments)) >= 0:
            self._fork(row, bound)
            work += 4 * self._size
        else:
            self._examined = max(self._examined, min(bound, self._score(self._allowed)))
            work += 100 * (self._size + CALL_COST)
        self._move_on(floor)
        return work

    def _fork(self, row: int, bound: float) -> None:
        forks, values = self._forks, self._values
        actions = sorted(self._allowed[row].nonzero()[0].tolist(), key=self._regret[row].tolist().__getitem__)
        saved = forks[-1].values if len(forks) * len(values) > _SAVED_VALUES else values.copy()
        forks.append(_Fork(row, actions[::-1], self._allowed[row].copy(), saved, bound))

    def _move_on(self, floor: float) -> None:
        while self._forks:
            fork = self._forks[-1]
            if fork.untried and fork.bound > floor:
                self._allowed[fork.row] = False
                self._allowed[fork.row, fork.untried.pop()] = True
                self._values[:], self._current = fork.values, fork.bound
                return
            if fork.untried:
                self._examined = max(self._examined, fork.bound)
            self._allowed[fork.row] = self._forks.pop().allowed
        self.finished, self._current = True, -np.inf
