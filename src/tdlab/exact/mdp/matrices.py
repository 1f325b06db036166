"""A model as the matrices of the Bellman equations."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from tdlab.agents.exploration import epsilon_greedy
from tdlab.exact.linalg.csr import ROUNDING, Matrix, from_parts, times, zero_if_cancelled
from tdlab.exact.mdp.tabulation import tabulate
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class MDPMatrices:
    transitions: Matrix
    """(pairs, states): the chance of going on to each state. An ending leads nowhere."""
    rewards: Floats
    """(states, actions): the expected reward, 0 for an illegal pair."""
    ends: Floats
    """(states, actions): the chance that the episode ends."""
    legal: Bools

    def expect(self, v: Floats) -> Floats:
        """(states, actions): the expectation of v at the next state, counting 0 after an ending."""
        return times(self.transitions, v).reshape(self.legal.shape)

    def exploring(self, actions: Ints, epsilon: float) -> Floats:
        """(states, actions): the ε-greedy policy with one greedy action in each state."""
        chosen = actions[:, None] == np.arange(self.legal.shape[1])
        return epsilon_greedy(np.where(self.legal, chosen, np.nan), epsilon) if epsilon else 1.0 * chosen

    @cached_property
    def rounding(self) -> float:
        """The relative error of one backup."""
        return ROUNDING * (2 + len(self.legal.T) + int(np.diff(self.transitions.indptr).max()))

    @cached_property
    def going_on_costs(self) -> bool:
        """Whether every pair that never ends an episode costs, so that going on for ever is worth −∞."""
        return bool((self.rewards[self.legal & (self.ends == 0)] < 0).all())

    @cached_property
    def legal_rewards(self) -> Floats:
        """The rewards, with NaN for an illegal pair."""
        return np.where(self.legal, self.rewards, np.nan)

    @cached_property
    def arrivals(self) -> Matrix:
        """(states, pairs): the pairs that can lead to each state."""
        return self.transitions.T.tocsr()

    @cached_property
    def predecessors(self) -> Matrix:
        """(states, states): the states that can lead to each, with repeats."""
        arrivals, (n_states, n_actions) = self.arrivals, self.legal.shape
        return from_parts(arrivals.indptr, arrivals.indices // n_actions, arrivals.data, n_states)


_remembered: WeakKeyDictionary[Model, MDPMatrices] = WeakKeyDictionary()


def mdp_matrices(model: Model) -> MDPMatrices:
    if model not in _remembered:
        _remembered[model] = _tabulated(model)
    return _remembered[model]


def _tabulated(model: Model) -> MDPMatrices:
    n_pairs, n_outcomes = model.n_states * model.n_actions, len(model.outcomes.pair)
    indptr, sums = np.zeros(n_pairs + 1, np.uint32), np.empty((3, n_pairs))
    next_states, probabilities = np.empty(n_outcomes, np.uint32), np.empty(n_outcomes)
    tabulate(model.outcomes, indptr, next_states, probabilities, sums)
    transitions = from_parts(indptr, next_states[: indptr[-1]], probabilities[: indptr[-1]], model.n_states)
    rewards, sizes, ends = sums.reshape(3, model.n_states, model.n_actions)
    legal = (np.diff(indptr) > 0).reshape(ends.shape) | (ends > 0)
    return MDPMatrices(transitions, zero_if_cancelled(rewards, sizes), ends, legal)
