"""A policy for a fixed number of steps, which goes by how many are left."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.base import BasePolicy
from tdlab.agents.policies.export import STEPS_LEFT, LabelColumns
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError, check_count
from tdlab.support.archive import Content, expect
from tdlab.support.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

MAX_PLAN_STEPS = 100_000
P = TypeVar("P", bound=Policy)


@dataclass(eq=False, repr=False)
class Plan(BasePolicy):
    """Call `reset` as each episode begins, and `act` at each step. It counts the steps itself."""

    rows: Rows
    probabilities: Floats
    """(steps, rows, actions), in the order of play: the first step has all of them left."""
    q: Floats | None = None
    """The action values that it is ε-greedy on, if any."""

    def __post_init__(self) -> None:
        self.steps_left = self.horizon

    def __repr__(self) -> str:
        return f"<Plan: {self.horizon:,} steps, {len(self.rows):,} rows, {len(self.rows.actions):,} actions>"

    @property
    def horizon(self) -> int:
        return len(self.probabilities)

    def at(self, steps_left: int) -> Policy:
        """The policy for the moment when so many steps are left, that one included."""
        step = self.horizon - check_count("steps_left", steps_left, 1, self.horizon)
        return _table(Policy, self.rows, self.probabilities[step], None if self.q is None else self.q[step])

    def reset(self, seed: int | None = None) -> None:
        self.steps_left = self.horizon
        super().reset(seed)

    def act(self, observation: Any, legal: Any = None, *, steps_left: int | None = None) -> Any:
        """As `Policy.act`. Giving `steps_left` sets the count; a batch of observations is one step."""
        if steps_left is None and self.steps_left == 0:
            raise InputError(
                f"the plan's {self.horizon:,} steps are used up; call reset, or give steps_left."
            )
        left = self.steps_left if steps_left is None else steps_left
        now = self.at(left)
        now._generator = self._generator
        action = now.act(observation, legal)
        self.steps_left = left - 1
        return action

    def steps_to_score(self, horizon: int | None) -> int:
        """All of the plan, or the first `horizon` steps of it."""
        if horizon is not None and check_count("horizon", horizon, 0) > self.horizon:
            raise InputError(
                f"horizon is {horizon:,}, and the plan has {self.horizon:,} steps; leave it out."
            )
        return self.horizon if horizon is None else horizon

    def table(self) -> "pd.DataFrame":
        """As `Policy.table`, for each number of steps left."""
        return self._stacked.table()

    def to_csv(self) -> str:
        return self._stacked.to_csv()

    def to_json(self) -> str:
        return self._stacked.to_json()

    @property
    def _stacked(self) -> Policy:
        rows, steps = self.rows, (self.horizon, 1)
        rows = replace(rows, histories=np.tile(rows.histories, steps), legal=np.tile(rows.legal, steps))
        q = None if self.q is None else np.concatenate(self.q)
        stacked = _table(_Stacked, rows, np.concatenate(self.probabilities), q)
        stacked.horizon = self.horizon
        return stacked

    def _pack(self) -> Content:
        return {"plan": self._stacked._pack(), "horizon": self.horizon}

    @staticmethod
    def _unpack(content: Content) -> "Plan":
        stacked, steps = Policy._unpack(content["plan"]), check_count("horizon", content["horizon"])
        rows, (n_rows, extra) = stacked.rows, divmod(len(stacked.rows), steps)
        expect(extra == 0 and not rows.remembers, "its steps do not all have the same rows")
        rows = replace(rows, histories=rows.histories[:n_rows], legal=rows.legal[:n_rows])
        q = None if stacked.q is None else stacked.q.reshape(steps, n_rows, -1)
        return Plan(rows, stacked.probabilities.reshape(steps, n_rows, -1), q)


class _Stacked(Policy):
    """The tables of all the steps, one below another, for files."""

    horizon: int

    def _label_columns(self, for_file: bool) -> LabelColumns:
        left = np.arange(self.horizon, 0, -1).repeat(len(self.rows) // self.horizon)
        return {STEPS_LEFT: (range(self.horizon + 1), left), **super()._label_columns(for_file)}


def _table(kind: type[P], rows: Rows, probabilities: Floats, q: Floats | None) -> P:
    """With a fixed number of steps, any one of the actions that tie in `q` will do."""
    return kind(rows, probabilities, q, tie_break=None if q is None else probabilities.argmax(axis=1))
