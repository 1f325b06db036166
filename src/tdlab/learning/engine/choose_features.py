"""What the rows of an agent's table stand for on a problem."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdlab.agents.agent import Agent
from tdlab.agents.features.tabular import Rows
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import InputError
from tdlab.exact.pomdp.histories import MAX_HISTORIES, histories
from tdlab.problems import Problem
from tdlab.problems.live_environment import Box
from tdlab.problems.memory_bits import with_memory_bits
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints
from tdlab.support.labels import Labels
from tdlab.support.paired_labels import with_bits

_NOTHING = np.zeros(0, np.uint32)


class Layout(NamedTuple):
    rows: Rows | TileCoder
    offsets: NDArray[np.uint32] = _NOTHING
    successors: NDArray[np.uint32] = _NOTHING
    """With memory, the next row is `successors[offsets[row] + symbol]`."""
    feature_rows: Ints = np.zeros((0, 0), np.int64)
    """(states, features): the rows of weights that make up each state's Q, if it has more than its own."""
    feature_values: Floats = np.zeros((0, 0))
    """The same shape, unless they are all 1."""

    @property
    def n_rows(self) -> int:
        """Each state has a row of the table, which holds its visits. Rows that states share come after."""
        return max(len(self.rows), int(self.feature_rows.max(initial=0)) + 1)

    def values_from(self, weights: Floats) -> Floats:
        """From (runs, rows, actions) to (runs, states, actions), adding up in the kernels' order."""
        if not self.feature_rows.size:
            return weights
        values = np.zeros((len(weights), len(self.rows), weights.shape[2]))
        for feature, rows in enumerate(self.feature_rows.T):
            values += weights[:, rows] * (
                self.feature_values[:, feature, None] if self.feature_values.size else 1
            )
        return values


def layout_for(problem: Problem, agent: Agent) -> Layout:
    if agent.memory == "auto":
        raise InputError("memory='auto' needs pilots, which only train and compare run; give a number.")
    if isinstance(problem.observations, Box):
        return Layout(_tile_coder(problem.observations, problem.actions, agent))
    for name in ("tilings", "tiles", "bounds"):
        if getattr(agent, name) is not None:
            raise InputError(
                f"{name} is for continuous observations, and {problem.name} has none; leave it out."
            )
    if isinstance(problem, Model):
        known = histories(with_memory_bits(problem, agent.memory_bits), agent.memory, agent.remember_actions)
        layout = Layout(known.rows, known.offsets, known.successors)
    elif agent.remembers:
        layout = _every_history(problem.observations, problem.actions, agent)
    else:
        layout = Layout(Rows.plain(problem.observations, problem.actions))
    if agent.backoff and agent.memory > 1:
        assert isinstance(layout.rows, Rows)
        return layout._replace(feature_rows=layout.rows.suffix_rows)
    return layout


def followed_policy(problem: Problem, layout: Layout, policy: Any) -> Floats | None:
    """(rows, actions): the probabilities of a policy that the agent is to follow."""
    if policy is None:
        return None
    from tdlab.exact.evaluation.align_policy import match_policy, match_rows

    rows = layout.rows
    if isinstance(rows, TileCoder):
        raise InputError(
            "following a fixed policy does not combine with tile coding; use evaluate to score it."
        )
    memory = (policy.rows.memory, policy.rows.remember_actions) if isinstance(policy, Policy) else (1, False)
    if memory != (rows.memory, rows.remember_actions):
        raise InputError(
            f"the policy has memory={memory[0]} and remember_actions={memory[1]}; give the agent the same."
        )
    if (bits := policy.rows.bits if isinstance(policy, Policy) else 0) != rows.bits:
        raise InputError(f"the policy has memory_bits={bits}; give the agent the same.")
    if isinstance(problem, Model):
        return np.ascontiguousarray(match_policy(problem, policy)[1])
    return np.ascontiguousarray(match_rows(problem.name, rows, policy))


def _tile_coder(box: Box, actions: Labels, agent: Agent) -> TileCoder:
    if agent.counts_visits:
        raise InputError(
            "visit-count schedules do not combine with tile coding; schedule by steps or episodes."
        )
    if agent.remembers or agent.backoff:
        raise InputError("memory does not combine with tile coding; put what matters in the observation.")
    if isinstance(agent.initial_q, np.ndarray):
        raise InputError("a table for initial_q does not combine with tile coding; give a number.")
    return TileCoder.for_agent(agent, box.low, box.high, actions)


def _every_history(observations: Labels, actions: Labels, agent: Agent) -> Layout:
    """Without a model nothing says which histories can occur, so each possible one has a row."""
    observations, actions = with_bits(observations, agent.memory_bits), with_bits(actions, agent.memory_bits)
    empty = len(observations)
    symbols = (empty + 1) * (len(actions) + 1 if agent.remember_actions else 1)
    fits = int(np.log(MAX_HISTORIES) / np.log(symbols))
    if agent.memory > fits:
        remedy = f"memory={fits} fits" if fits else "leave out remember_actions"
        raise InputError(
            f"memory={agent.memory} over {empty:,} observations could give more than {MAX_HISTORIES:,} "
            f"histories; {remedy}."
        )
    every = np.indices((symbols,) * agent.memory).reshape(agent.memory, -1).T
    before, seen = every == empty, every % (empty + 1) != empty
    # The time before the start comes first, and only an episode's first observation follows no action.
    possible = (before | seen).all(axis=1) & seen[:, -1] & (before[:, 1:] <= before[:, :-1]).all(axis=1)
    if agent.remember_actions:
        possible &= ((every[:, 1:] <= empty) == before[:, :-1]).all(axis=1)
    codes = np.flatnonzero(possible)
    successors = np.zeros(len(every), np.uint32)
    successors[codes] = np.arange(len(codes))
    stems = np.append(codes, before.all(axis=1).argmax()) % symbols ** (agent.memory - 1)
    legal = np.ones((len(codes), len(actions)), np.bool_)
    rows = Rows(observations, actions, every[codes], legal, agent.remember_actions)
    return Layout(rows, (stems * symbols).astype(np.uint32), successors)
