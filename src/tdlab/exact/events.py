"""How often something happens under a policy, such as a fall from the cliff."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.evaluation.align_policy import PolicyLike, match_policy
from tdlab.exact.evaluation.evaluate import Evaluation
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools

Event = Bools | Callable[[Any, Any, float, Any], bool]
"""A flag for each of `model.outcomes`, or a function of (state, action, reward, next state) by label."""


def event_count(model: Model, policy: PolicyLike, event: Event, horizon: int | None = None) -> Evaluation:
    """How often it happens in an episode, on average: `value` from the start, `v` from each row."""
    return _counting(model, policy, _flags(model, event), model.outcomes.terminated, horizon)


def event_chance(model: Model, policy: PolicyLike, event: Event, horizon: int | None = None) -> Evaluation:
    """The probability that it happens in an episode: `value` from the start, `v` from each row."""
    happens = _flags(model, event)
    return _counting(model, policy, happens, model.outcomes.terminated | happens, horizon)


def _counting(model: Model, policy: PolicyLike, pays: Bools, ends: Bools, horizon: int | None) -> Evaluation:
    """The policy on a copy of the model that pays 1 for the event."""
    product, probabilities = match_policy(model, policy)
    outcomes = model.outcomes._replace(reward=pays.astype(np.float64), terminated=ends)
    return Evaluation(
        replace(model, gamma=1.0, outcomes=outcomes), Policy(product.rows, probabilities), horizon
    )


def _flags(model: Model, event: Event) -> Bools:
    table, states = model.outcomes, model.states
    if callable(event):
        columns = *np.divmod(table.pair, model.n_actions), table.reward, table.next_state
        steps = zip(*(column.tolist() for column in columns), strict=True)
        return np.array(
            [
                bool(event(states[state], model.actions[action], reward, states[next_state]))
                for state, action, reward, next_state in steps
            ]
        )
    flags = np.asarray(event)
    if flags.shape != table.pair.shape or flags.dtype != np.bool_:
        raise InputError(
            f"the event is an array of {flags.dtype} with shape {flags.shape}; give {len(table.pair):,} "
            "flags, one for each of model.outcomes, or a function of (state, action, reward, next_state)."
        )
    return flags
