"""A policy: the chance of each action in each row."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.action_masks import as_mask
from tdlab.agents.exploration import epsilon_greedy
from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies import export
from tdlab.agents.policies.base import BasePolicy, Fallback, check_fallback, fall_back
from tdlab.errors import InputError
from tdlab.support.arrays import Bools, Floats, Ints
from tdlab.support.labels import own_copy

if TYPE_CHECKING:
    import pandas as pd

_UNKNOWN = -1
"""The symbol of an observation or action that the policy has no name for. It is in no row."""


@dataclass(eq=False, repr=False)
class Policy(BasePolicy):
    """Call `reset` as each episode begins, and `act` at each step."""

    rows: Rows
    probabilities: Floats
    """(rows, actions)"""
    q: Floats | None = None
    """The action values that it came from, if any."""
    visits: Ints | None = None
    """(rows, actions): how often learning tried each pair, if the policy was learned."""

    def __post_init__(self) -> None:
        self.reset()

    def __repr__(self) -> str:
        memory = f", memory {self.rows.memory}" if self.rows.memory > 1 else ""
        unvisited = f", {self.unvisited.sum():,} unvisited" if self.unvisited.any() else ""
        return f"<Policy: {len(self.rows):,} rows{unvisited}, {len(self.rows.actions):,} actions{memory}>"

    @property
    def unvisited(self) -> Bools:
        """The rows in which learning never acted, so that what the policy does there means nothing."""
        return np.zeros(len(self.rows), np.bool_) if self.visits is None else self.visits.sum(axis=1) == 0

    @property
    def v(self) -> Floats | None:
        """(rows,): the mean of `q` under this policy."""
        return (
            None
            if self.q is None
            else (self.probabilities * np.where(self.probabilities > 0, self.q, 0)).sum(axis=1)
        )

    def reset(self, seed: int | None = None) -> None:
        """Forget the episode so far. A seed also restarts the policy's own generator, which begins at 0."""
        self._history = (self.rows.empty,) * self.rows.memory
        self._last_action: int | None = -1
        super().reset(seed)

    def act(self, observation: Any, legal: Any = None, unvisited: Fallback = "random") -> Any:
        """The action for `observation`, both in the problem's own terms. None is seeing nothing yet.

        `legal` is a mask, or a set of actions. `unvisited` says what to do where learning never
        acted: "random" goes by the untrained row, "raise" raises InputError, and a function is asked for
        the action, as it also is for an observation that the policy has no name for.
        """
        check_fallback(unvisited)
        history = (*self._history[1:], self._symbol(observation, strict=not callable(unvisited)))
        row = self._row(history)
        if unvisited == "random" or (row is not None and (self.visits is None or self.visits[row].any())):
            self._last_action = self._draw(self._chances(row, history[-1], legal))
            action = own_copy(self.rows.actions[self._last_action])
        else:
            action = fall_back(unvisited, observation, " after this history" if self.rows.remembers else "")
            try:
                self._last_action = self.rows.number_of_action(action)
            except InputError:
                self._last_action = None
        self._history = history
        return action

    def table(self) -> "pd.DataFrame":
        """Each row's observation, likeliest action, visits, probabilities and Q."""
        return export.policy_table(self)

    def to_csv(self) -> str:
        """`table` as text. A name that a spreadsheet would run as a formula gets an apostrophe before it."""
        return export.as_csv(self.table())

    def to_json(self) -> str:
        return export.policy_json(self)

    def _symbol(self, observation: Any, strict: bool) -> int:
        try:
            seen = self.rows.number_of_observation(observation)
        except InputError:
            if observation is not None:
                if strict:
                    raise
                return _UNKNOWN
            seen = self.rows.empty
        if not self.rows.remember_actions:
            return seen
        return _UNKNOWN if self._last_action is None else int(self.rows.symbol(seen, self._last_action))

    def _row(self, history: tuple[int, ...]) -> int | None:
        symbol, rows = history[0], self.rows
        # Most tables have a row for each observation, and then no index of the rows is needed.
        if len(history) == 1 and 0 <= symbol < len(rows) and rows.histories[symbol, 0] == symbol:
            return symbol
        return rows.number_of_history.get(history)

    def _chances(self, row: int | None, symbol: int, legal: Any) -> Floats:
        """Weights for the actions. A history with no row may do whatever its last observation allows."""
        if row is None:
            stride = self.rows.empty + 1
            alike = self.rows.legal[self.rows.histories[:, -1] % stride == symbol % stride]
            allowed = alike.any(axis=0) | (len(alike) == 0)
            chances, q = allowed / allowed.sum(), None
        else:
            chances, q = self.probabilities[row], None if self.q is None else self.q[row]
        return chances if legal is None else within_mask(chances, q, as_mask(legal, self.rows.actions))


def within_mask(chances: Floats, q: Floats | None, allowed: Bools) -> Floats:
    """Weights for the legal actions alone. An ε-greedy row stays ε-greedy, on the best that is left."""
    kept: Floats = chances * allowed
    if not chances[~allowed].any():
        return kept
    if q is not None and not np.isnan(q[allowed]).all():
        known = chances[~np.isnan(q)]
        epsilon = known.min() * len(known)
        if not kept.any() or np.allclose(chances, epsilon_greedy(q, epsilon)):
            return epsilon_greedy(np.where(allowed, q, np.nan), epsilon)
    return kept if kept.any() else allowed / 1.0
