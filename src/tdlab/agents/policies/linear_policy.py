"""A policy over continuous observations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.agents.action_masks import as_mask
from tdlab.agents.exploration import epsilon_greedy, softmax
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.agents.policies.base import BasePolicy, Fallback, check_fallback, fall_back
from tdlab.agents.policies.export import tile_policy_json
from tdlab.errors import InputError
from tdlab.support.arrays import Floats, Ints
from tdlab.support.labels import own_copy


@dataclass(eq=False, repr=False)
class TilePolicy(BasePolicy):
    """ε-greedy, or softmax, on Q(s, a) = the sum of the weights of the tiles that s falls in."""

    coder: TileCoder
    weights: Floats
    """(rows, actions)"""
    epsilon: float = 0.0
    temperature: float | None = None
    visits: Ints | None = None
    """(rows, actions): how often learning tried each action in each tile."""

    def __repr__(self) -> str:
        return f"<TilePolicy: {len(self.coder.actions):,} actions on {self.coder}>"

    def action_values(self, observations: Any) -> Floats:
        """(n, actions) from (n, dimensions)."""
        values: Floats = self.weights[self.coder.active_rows(observations)].sum(axis=1)
        return values

    def act(self, observation: Any, legal: Any = None, unvisited: Fallback = "random") -> Any:
        """As `Policy.act`. An observation is unvisited if learning never acted in any of its tiles."""
        check_fallback(unvisited)
        rows = self.coder.active_rows(observation, single=True)[0]
        if unvisited != "random" and self.visits is not None and not self.visits[rows].any():
            return fall_back(unvisited, observation)
        q = self.weights[rows].sum(axis=0)
        if legal is not None:
            q[~as_mask(legal, self.coder.actions)] = np.nan
        chances = (
            epsilon_greedy(q, self.epsilon) if self.temperature is None else softmax(q, self.temperature)
        )
        return own_copy(self.coder.actions[self._draw(chances)])

    def to_json(self) -> str:
        return tile_policy_json(self)

    def to_csv(self) -> str:
        raise InputError("a policy over continuous observations has no table of states; export it as .json.")
