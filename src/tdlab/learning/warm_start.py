"""What a `Learner` takes over from a policy or a result: the user's names, the legal actions and Q."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.features.basis import Basis
from tdlab.agents.features.feature_maps import with_function
from tdlab.agents.features.tabular import Rows
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.agents.method_state import Table
from tdlab.agents.methods.registry import as_agent
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.agents.schedules import Linear
from tdlab.errors import InputError
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.choose_features import layout_for
from tdlab.learning.result import Result
from tdlab.problems.live_environment import Box, Sampled
from tdlab.support.archive import kind_of
from tdlab.support.arrays import Floats
from tdlab.support.paired_labels import without_bits


class WarmStart(NamedTuple):
    agent: Agent
    problem: Sampled
    weights: Floats | None = None
    """Where observations are continuous. Otherwise the values are the agent's `initial_q`."""
    as_weights: Callable[[Floats], Floats] = np.asarray
    """Lays out another table of the source's, such as a critic, for the learner."""
    state: dict[str, Any] = {}  # noqa: RUF012
    """The result's `method_state` for that run."""

    def fill(self, batch: Batch) -> None:
        if self.weights is not None:
            batch.set_weights(self.weights)
        for name, declared in batch.agents[0].source().outline.state:
            if name in self.state and isinstance(declared, Table) and not declared.averaged:
                weights = self.as_weights(self.state[name])
                batch.table[:, : len(weights), batch.own_fields[name]] = weights
        if batch.agents[0].average_reward and "gain" in self.state:
            batch.method.records["gain"] = self.state["gain"]


def warm_start(source: Any, agent: Any, run: int | str) -> WarmStart:
    if isinstance(source, str | os.PathLike):
        source = Policy.load(source) if kind_of(source) == "policy" else Result.load(source)
    if not isinstance(source, Result):
        return _from_policy(source, agent)
    agent = _still_learning(source.agent) if agent is None else as_agent(agent)
    if agent.own_gamma is None:
        agent = replace(agent, gamma=source.problem.gamma)
    start = _from_policy(source.policy(run), agent)
    number = source.best_run() if run == "best" else run
    return start._replace(state={name: state[number] for name, state in source.method_state.items()})


def _from_policy(policy: Any, agent: Any) -> WarmStart:
    if not isinstance(policy, Policy | TilePolicy):
        raise InputError(
            f"cannot start from {policy!r}; give a result, a policy (such as a solution's .policy), "
            "or a file that one saved."
        )
    agent = as_agent("sarsa" if agent is None else agent)
    return _from_tiles(policy, agent) if isinstance(policy, TilePolicy) else _from_table(policy, agent)


def _still_learning(agent: Agent) -> Agent:
    """A rate that fell to 0 over the budget would leave nothing to learn."""
    spent: dict[str, Any] = {
        name: rate.start if name == "temperature" else None
        for name in ("alpha", "epsilon", "temperature")
        if isinstance(rate := getattr(agent, name), Linear) and not rate.end
    }
    return replace(agent, **spent)


def _from_tiles(policy: TilePolicy, agent: Agent) -> WarmStart:
    coder = policy.coder
    agent = replace(agent, bounds=None, initial_q=0.0)
    if isinstance(coder, Basis):
        agent = replace(agent, features=with_function(coder.features, agent.features))
    elif isinstance(coder, TileCoder):
        agent = replace(agent, tilings=coder.tilings, tiles=coder.tiles)
    return WarmStart(agent, described(agent, Box(coder.low, coder.high), coder.actions), policy.weights)


def _from_table(policy: Policy, agent: Agent) -> WarmStart:
    theirs = policy.rows
    if policy.q is None:
        raise InputError(
            "this policy has no action values to start from; follow it with Learner(policy=...)."
        )
    observations = without_bits(theirs.observations)
    if (theirs.histories[:, -1] == theirs.empty).any():  # it acts before it has seen anything
        observations = (*observations, None)
    problem = described(agent, observations, without_bits(theirs.actions))
    agent = replace(
        agent, memory=theirs.memory, remember_actions=theirs.remember_actions, memory_bits=theirs.bits
    )
    ours = (layout := layout_for(problem, agent)).rows
    assert isinstance(ours, Rows)

    # Histories that the policy never met start at 0, with the actions that their last observation allows.
    number = np.append(_numbers(ours, theirs), theirs.empty)
    action, seen = np.divmod(ours.histories, ours.empty + 1)
    histories = theirs.symbol(number[seen], action - 1)
    row = np.array([theirs.number_of_history.get(tuple(history), -1) for history in histories.tolist()])
    unmet = np.where(theirs.legal_on_seeing(number[seen[:, -1]]), 0.0, np.nan)
    initial_q = np.where(row[:, None] >= 0, _values_that_act_alike(policy)[row], unmet)

    def as_weights(values: Floats) -> Floats:
        return (
            values if layout.matrix is None else np.asarray(np.linalg.lstsq(layout.matrix, values)[0], float)
        )

    if layout.matrix is not None and np.isnan(initial_q).any():
        raise InputError("with features, a Learner cannot take over illegal actions; leave out features.")
    return WarmStart(
        replace(agent, initial_q=as_weights(initial_q)),
        problem,
        as_weights=lambda table: as_weights(np.where(row[:, None] >= 0, np.nan_to_num(table)[row], 0.0)),
    )


def _numbers(ours: Rows, theirs: Rows) -> Any:
    """The policy's number for each of our observations. With bits, both count setting by setting."""
    count = len(without_bits(theirs.observations))
    setting, plain = np.divmod(np.arange(ours.empty), len(without_bits(ours.observations)))
    return np.where(plain < count, setting * count + plain, theirs.empty)


def _values_that_act_alike(policy: Policy) -> Floats:
    """Its Q, lowered where being greedy on it would take an action that the policy avoids."""
    assert policy.q is not None
    legal = policy.rows.legal & (~np.isnan(policy.q) | (policy.probabilities > 0))
    finite = policy.q[np.isfinite(policy.q)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    q = np.nan_to_num(policy.q, nan=low, neginf=low, posinf=high)
    chosen = policy.likeliest
    best = np.where(chosen, q, -np.inf).max(axis=1, keepdims=True)
    q = np.where(chosen, q, np.minimum(q, np.nextafter(best, -np.inf)))
    return np.where(legal, q, np.nan)


def described(agent: Agent, observations: Any, actions: Any) -> Sampled:
    """All that a `Learner` knows of its problem."""
    if agent.own_gamma is None:
        raise InputError(
            "a Learner has no problem to take γ from; give the agent one, as in Sarsa(gamma=0.99)."
        )
    return Sampled(name="the environment", gamma=agent.own_gamma, observations=observations, actions=actions)
