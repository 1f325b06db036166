"""Bayes' rule for a belief over a model's states."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from tdlab.support.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class BeliefFilter:
    """P(next state, observation | state, action), with an entry for each outcome that goes on.

    An episode's start is action -1, from state 0.
    """

    n_states: int
    action: Ints
    observation: Ints
    state: Ints
    next_state: Ints
    probability: Floats

    @property
    def before_start(self) -> Floats:
        return np.eye(self.n_states, 1)

    def joint(self, beliefs: Floats, action: int, observation: int) -> Floats:
        """(states, beliefs): the probability of the observation and of each next state."""
        if (action, observation) not in self._matrices:
            found = (self.action == action) & (self.observation == observation)
            entries = self.probability[found], (self.next_state[found], self.state[found])
            self._matrices[action, observation] = csr_array(entries, shape=(self.n_states, self.n_states))
        return np.asarray(self._matrices[action, observation] @ beliefs)

    def update(self, beliefs: Floats, action: int, observation: int) -> Floats:
        """A belief that rules the observation out starts again, from the states that can show it."""
        joint = self.joint(beliefs, action, observation)
        if not (total := joint.sum(axis=0)).all():
            showing = np.isin(np.arange(self.n_states), self.next_state[self.observation == observation])
            joint[:, total == 0] = showing[:, None] | ~showing.any()
        updated: Floats = joint / joint.sum(axis=0)
        # A state that is possible stays so, however long the evidence runs against it.
        return np.where(joint > 0, np.maximum(updated, 1e-200), 0)

    @cached_property
    def _matrices(self) -> dict[tuple[int, int], "csr_array[np.float64]"]:
        return {}
