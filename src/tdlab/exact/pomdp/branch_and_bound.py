"""Branch and bound over deterministic policies.

Fixing the action of some rows, and letting the agent see the state in all the others, gives an MDP whose
optimum bounds every policy that agrees with those rows (Littman, 1994).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tdlab.exact.pomdp.search_kernels import StateMemoryGraph, mark_endless_losses, most_contested, tighten
from tdlab.support.arrays import Bools, Floats

_MOST_SWEEPS = 100
_LINKS_PER_CALL = 50_000_000
"""Compiled code cannot be interrupted, so each call is kept short."""
_SAVED_VALUES = 20_000_000
"""Deeper forks start from an ancestor's values, which also bound them, to keep memory small."""
CALL_COST = 10_000
"""Work is counted in links swept. This is about what a call from Python costs."""


def size(graph: StateMemoryGraph) -> int:
    """The work of one sweep."""
    return len(graph.transition_probability) + len(graph.observation_probability) * int(graph.reward.shape[1])


def sweeps_per_call(graph: StateMemoryGraph, most: int) -> int:
    return max(1, min(most, _LINKS_PER_CALL // size(graph)))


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
    """A depth-first search of the policies within `allowed`, one node at a time.

    `ceiling` bounds the arrivals' values. `offer` is called with each policy that the bounds cannot rule
    out; the rows that it leaves open are never met. A row gains in `weights` when even its best action is
    ruled out, so that a later tree forks on it sooner.
    """

    def __init__(
        self,
        graph: StateMemoryGraph,
        gamma: float,
        allowed: Bools,
        ceiling: Floats,
        weights: Floats,
        offer: Callable[[Bools], None],
    ) -> None:
        self._graph, self._gamma, self._offer = graph, gamma, offer
        self._allowed, self._values = allowed.copy(), ceiling.copy()
        self._q, self._regret = np.empty_like(graph.reward), np.empty(allowed.shape)
        self._weights = weights
        self._forks: list[_Fork] = []
        self._size, self._sweeps = size(graph), sweeps_per_call(graph, _MOST_SWEEPS)
        going_on = gamma * (1 - graph.ending.max())
        self._echo = float(going_on / (1 - going_on)) if gamma < 1 else 0.0
        self._tighten = tighten.bind(graph, gamma, 0.0, self._allowed, self._values, self._q, 0.0, 1)
        self._most_contested = most_contested.bind(
            graph, gamma, self._allowed, self._q, self._weights, self._regret
        )
        # Where a bound is +inf, -inf must stay out of the sums.
        self._may_lose_for_ever = gamma == 1 and not np.isposinf(ceiling).any()
        self.finished = False

    @property
    def bound(self) -> float:
        """No policy that is still to be examined is worth more."""
        if self.finished:
            return -np.inf
        return max([float(self._values[0]), *(fork.bound for fork in self._forks if fork.untried)])

    def advance(self, floor: float) -> int:
        """Examine the next node, looking for policies worth more than `floor`. Gives the work done."""
        graph, allowed, values = self._graph, self._allowed, self._values
        if floor == -np.inf and self._may_lose_for_ever:
            mark_endless_losses(graph, allowed, values)
        sweeps = self._tighten(graph, self._gamma, self._echo, allowed, values, self._q, floor, self._sweeps)
        work = sweeps * self._size + CALL_COST
        if values[0] > floor:
            work += 4 * self._size
            row = self._most_contested(graph, self._gamma, allowed, self._q, self._weights, self._regret)
            if row < 0:
                self._offer(allowed)
                work += 100 * (self._size + CALL_COST)
            else:
                self._fork(row)
        elif self._forks and len(self._forks[-1].untried) + 1 == self._forks[-1].allowed.sum():
            self._weights[self._forks[-1].row] += 1
        self._move_on(floor)
        return work

    def _fork(self, row: int) -> None:
        forks, values = self._forks, self._values
        actions = sorted(self._allowed[row].nonzero()[0].tolist(), key=self._regret[row].tolist().__getitem__)
        saved = forks[-1].values if len(forks) * len(values) > _SAVED_VALUES else values.copy()
        forks.append(_Fork(row, actions[::-1], self._allowed[row].copy(), saved, float(values[0])))

    def _move_on(self, floor: float) -> None:
        while self._forks:
            fork = self._forks[-1]
            if fork.untried and fork.bound > floor:
                self._allowed[fork.row] = False
                self._allowed[fork.row, fork.untried.pop()] = True
                self._values[:] = fork.values
                self._values[0] = fork.bound
                return
            self._allowed[fork.row] = self._forks.pop().allowed
        self.finished = True
