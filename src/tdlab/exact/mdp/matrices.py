"""A model as the matrices of the Bellman equations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdlab.agents.exploration import epsilon_greedy
from tdlab.exact.linalg.csr import Matrix, from_parts, times
from tdlab.exact.linalg.gth_elimination import Indices, Parts
from tdlab.exact.linalg.rounding import CANCELLED, ROUNDING
from tdlab.jit.compiler import Kernel
from tdlab.problems.model import Model, Outcomes
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.caching import lazy, weak_cache


@dataclass(frozen=True, eq=False)
class MDPMatrices:
    parts: Parts
    """Of `transitions`. Making SciPy's matrix of them takes as long as solving a small model."""
    rewards: Floats
    """(states, actions): the expected reward, 0 for an illegal pair."""
    ends: Floats
    """(states, actions): the probability that the episode ends."""
    legal: Bools
    cancelled: Floats
    """(states, actions): E|reward| − |E reward|, the part of the reward that cancels in its mean."""
    rounding: float
    """The relative error of one backup, with the amount by which a pair's probabilities miss 1."""

    @lazy
    def transitions(self) -> Matrix:
        """(pairs, states): the probability of going on to each state. An ending leads nowhere."""
        return from_parts(*self.parts, len(self.legal))

    def expect(self, v: Floats) -> Floats:
        """(states, actions): the expectation of v at the next state, counting 0 after an ending."""
        return times(self.transitions, v).reshape(self.legal.shape)

    def exploring(self, actions: Ints, epsilon: float) -> Floats:
        """(states, actions): the ε-greedy policy with one greedy action in each state."""
        chosen = actions[:, None] == np.arange(self.legal.shape[1])
        return epsilon_greedy(np.where(self.legal, chosen, np.nan), epsilon) if epsilon else 1.0 * chosen

    def paying(self, rewards: Floats) -> "MDPMatrices":
        """The same transitions with other, exact, rewards."""
        return replace(self, rewards=rewards, cancelled=np.zeros_like(rewards))

    @cached_property
    def reward_errors(self) -> Floats:
        """What cancelling adds to the error of each mean reward."""
        return (self.rounding + 2 * CANCELLED) * self.cancelled

    @cached_property
    def mixed_signs(self) -> bool:
        """Whether there are both gains and losses, which can cancel."""
        return bool(self.rewards.min() < 0 < self.rewards.max() or self.cancelled.any())

    @cached_property
    def going_on_costs(self) -> bool:
        """Whether every pair that never ends an episode costs, so that going on for ever has the value −∞."""
        return bool(((self.rewards + self.reward_errors)[self.legal & (self.ends == 0)] < 0).all())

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


@weak_cache
def mdp_matrices(model: Model) -> MDPMatrices:
    n_pairs, n_outcomes = model.n_states * model.n_actions, len(model.outcomes.pair)
    indptr, sums = np.zeros(n_pairs + 1, np.uint32), np.empty((3, n_pairs))
    indices, data = np.empty(n_outcomes, np.uint32), np.empty(n_outcomes)
    legal = np.empty((model.n_states, model.n_actions), np.bool_)
    longest, missed = _tabulate(model.outcomes, indptr, indices, data, sums, legal.ravel())
    rewards, cancelled, ends = sums.reshape(3, *legal.shape)
    rounding = ROUNDING * (2 + model.n_actions + longest) + missed
    return MDPMatrices(
        (indptr, indices[: indptr[-1]], data[: indptr[-1]]), rewards, ends, legal, cancelled, rounding
    )


@Kernel
def _tabulate(
    outcomes: Outcomes, indptr: Indices, indices: Indices, data: Floats, sums: Floats, legal: Bools
) -> tuple[int, float]:
    """Fill the matrices. Gives the most outcomes of any pair, and the worst miss of a sum of 1."""
    pairs, probabilities, next_states, _, rewards, _, terminated = outcomes
    entry, free, longest, missed = np.uint64(0), np.uint64(0), 0, 0.0
    for pair in range(len(legal)):
        reward, size, ending, total, count = 0.0, 0.0, 0.0, 0.0, 0
        while entry < len(pairs) and pairs[entry] == pair:
            probability = probabilities[entry]
            reward += probability * rewards[entry]
            size += probability * abs(rewards[entry])
            total += probability
            count += 1
            if terminated[entry]:
                ending += probability
            else:
                indices[free], data[free] = next_states[entry], probability
                free += np.uint64(1)
            entry += np.uint64(1)
        reward = 0.0 if abs(reward) <= CANCELLED * size else reward
        sums[0, pair], sums[1, pair], sums[2, pair] = reward, size - abs(reward), ending
        indptr[pair + 1], legal[pair] = free, count > 0
        longest, missed = max(longest, count), max(missed, abs(total - (count > 0)))
    return longest, missed
