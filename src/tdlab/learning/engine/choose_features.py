"""What the rows of an agent's table stand for on a problem."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdlab.agents.agent import Agent
from tdlab.agents.features.basis import Basis
from tdlab.agents.features.coder import Coder
from tdlab.agents.features.feature_maps import matrix_on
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
    rows: Rows | Coder
    offsets: NDArray[np.uint32] = _NOTHING
    successors: NDArray[np.uint32] = _NOTHING
    """With memory, the next row is `successors[offsets[row] + symbol]`."""
    feature_rows: Ints = np.zeros((0, 0), np.int64)
    """(states, features): the rows of weights that make up each state's Q, if it has more than its own."""
    feature_values: Floats = np.zeros((0, 0))
    """The same shape, unless they are all 1."""
    matrix: Floats | None = None
    """(states, features): the agent's `features` of discrete states, which those two list."""

    @property
    def n_rows(self) -> int:
        """Each state has a row of the table, which holds its visits. Rows that states share come after."""
        shared = self.feature_rows.max(initial=0) + 1 if self.matrix is None else self.matrix.shape[1]
        return max(len(self.rows), int(shared))

    @property
    def weighted(self) -> bool:
        return self.matrix is not None or isinstance(self.rows, Basis)

    @property
    def n_features(self) -> int:
        """How many rows hold weights."""
        return self.n_rows if self.matrix is None else self.matrix.shape[1]

    def to_save(self, agent: Agent) -> Agent:
        """A function of discrete states is kept as its table, so that going on needs no code."""
        return replace(agent, features=getattr(self.rows, "features", self.matrix))

    @property
    def typical_features(self) -> Floats:
        """(n, features), where they are weighted: those of every state, or of points all over the box."""
        typical = self.rows.typical if isinstance(self.rows, Basis) else self.matrix
        assert typical is not None
        return typical

    @property
    def sensitivity(self) -> float:
        """About how far Q(S, A) moves when α·δ is 1. A default α is divided by this."""
        return float(np.square(self.typical_features).sum(axis=1).mean()) or 1.0 if self.weighted else 1.0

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
    check_fit(agent, layout := _layout(problem, agent))
    return layout


def _layout(problem: Problem, agent: Agent) -> Layout:
    if isinstance(problem.observations, Box):
        return Layout(_coder(problem.observations, problem.actions, agent))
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
    if agent.features is not None:
        assert isinstance(layout.rows, Rows)
        return _with_matrix(layout, matrix_on(agent.features, layout.rows.labels))
    if agent.backoff and agent.memory > 1:
        assert isinstance(layout.rows, Rows)
        return layout._replace(feature_rows=layout.rows.suffix_rows)
    return layout


def check_can_follow(agent: Agent) -> None:
    if agent.learns_policy:
        raise InputError(
            f"{agent.title} learns from its own policy, and cannot follow one; leave out policy."
        )
    if agent.exploration is not None or agent.ucb:
        raise InputError(
            "an agent that follows a policy does not explore; leave out epsilon, temperature and ucb."
        )


def followed_policy(problem: Problem, layout: Layout, policy: Any) -> Floats | None:
    """(rows, actions): the probabilities of a policy that the agent is to follow."""
    if policy is None:
        return None
    from tdlab.exact.evaluation.align_policy import match_policy, match_rows

    rows = layout.rows
    if isinstance(rows, Coder):
        raise InputError(
            "a fixed policy cannot be followed on continuous observations; use evaluate to score it."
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


def with_matched_target(problem: Problem, agent: Agent) -> Agent:
    """A `Policy` given as the target may list its observations and actions in another order."""
    policy = getattr(agent.target_policy, "policy", None)
    if policy is None:
        return agent
    plain = replace(agent, memory=1) if agent.memory == "auto" else agent
    return replace(agent, target_policy=followed_policy(problem, _layout(problem, plain), policy))


def _with_matrix(layout: Layout, matrix: Floats) -> Layout:
    """Only the features that are not 0 are listed, so a sparse matrix costs little."""
    listed = np.argsort(matrix == 0, axis=1, kind="stable")[
        :, : np.count_nonzero(matrix, axis=1).max()
    ].copy()
    values = np.ascontiguousarray(np.take_along_axis(matrix, listed, axis=1))
    return layout._replace(feature_rows=listed, feature_values=values, matrix=matrix)


def check_fit(agent: Agent, layout: Layout) -> None:
    """Refuse the settings that these features cannot serve."""
    alpha = agent.alpha if isinstance(agent.alpha, float) else getattr(agent.alpha, "start", 0)
    alpha = max(alpha, getattr(agent.alpha, "end", 0))
    if alpha > 1 and isinstance(layout.rows, Rows) and not layout.feature_rows.size:
        raise InputError(
            f"alpha is {agent.alpha}; give a number from 0 to 1, as only features can share more."
        )
    if agent.ucb and isinstance(layout.rows, Basis):
        raise InputError("ucb counts visits, which these features cannot; use tiles, or explore by epsilon.")
    if isinstance(target := agent.target_policy, np.ndarray):
        if not isinstance(layout.rows, Rows):
            raise InputError("continuous observations have no rows for a table; give target_policy an ε.")
        if target.shape != (legal := layout.rows.legal).shape:
            raise InputError(f"target_policy has shape {target.shape}; give (rows, actions) = {legal.shape}.")
        if len(illegal := np.argwhere((target > 0) & ~legal)):
            raise InputError(f"target_policy takes the illegal pair {illegal[0].tolist()}; give it 0.")
    replaces = layout.weighted and agent.trace in ("replacing", "clearing") and agent.source().outline.traced
    if replaces and (layout.matrix is None or not np.isin(layout.matrix, (0, 1)).all()):
        raise InputError(
            f"{agent.trace} traces are for features that are 0 or 1; give trace='accumulating' "
            "(--trace accumulating) or, with SARSA, 'true-online'."
        )


def _coder(box: Box, actions: Labels, agent: Agent) -> Coder:
    if agent.counts_visits:
        raise InputError(
            "visit-count schedules do not combine with continuous observations; schedule by time."
        )
    if agent.remembers or agent.backoff:
        raise InputError(
            "memory does not combine with continuous observations; put what matters in the observation."
        )
    if agent.features is not None:
        return Basis.for_agent(agent, box.low, box.high, actions)
    if isinstance(agent.initial_q, np.ndarray):
        raise InputError(
            "a table for initial_q does not combine with continuous observations; give a number."
        )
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
