"""An experiment, and how it is cut into shards.

The cut depends on the experiment alone, never on the machine. Shards are joined in a fixed order, so the
results have the same bits whoever ran which shard, and whenever.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.kernels.batch_loop import LANES
from tdlab.kernels.run_state import KernelSpec
from tdlab.learning.budget import Budget, with_defaults, with_restarts
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.choose_features import Layout, followed_policy, layout_for
from tdlab.learning.engine.run_records import spec_of
from tdlab.learning.scoring.reference_values import limit_of
from tdlab.learning.scoring.score_runs import product_for
from tdlab.learning.tuning.tune import Tuning
from tdlab.problems import Problem
from tdlab.problems.live_environment import Live
from tdlab.problems.model import Model
from tdlab.support.arrays import Ints

MAX_POINTS = 1_000
"""A longer curve is thinned to this many points, each the mean of some episodes in a row."""

_STEPS_PER_EPISODE = 50  # a guess, which only sets the size of a shard
_MIN_STEPS, _MAX_STEPS = 2_000_000, 50_000_000
_SHARDS_WANTED = 16
_MAX_BYTES = 64_000_000


@dataclass(frozen=True)
class Conditions:
    """What all the settings of an experiment share."""

    problem: Problem
    budget: Budget
    seed: int
    measure: str
    """What the curves show, and the early, final and overall scores average."""
    checkpoints: tuple[int, ...] = ()
    restarts: bool = False
    """Whether each agent's episodes are cut where it needs that, as the user has set no limit."""
    tuned: Mapping[Agent, tuple[Agent, Tuning | None]] = field(default_factory=dict)
    """What pilots made of each agent that left its settings to them."""
    followed: Policy | None = None
    """The fixed policy that all agents follow, if they are to predict."""

    @property
    def point_ends(self) -> Ints:
        """For each point of a curve, how many of a run's own points lie in it or before it."""
        points = min(self.budget.bins, MAX_POINTS)
        return np.arange(1, points + 1) * self.budget.bins // points

    def completed(self, agents: Sequence[Agent]) -> list[Agent]:
        """The agents with their defaults filled in. Constant rates need none, which speeds up a sweep."""
        if self.followed:
            agents = [replace(agent, epsilon=0.0) for agent in agents]
        return [
            agent
            if isinstance(agent.alpha, float) and isinstance(agent.exploration, float)
            else with_defaults(agent, self.problem, self.budget)
            for agent in map(self._tuned, agents)
        ]

    def _tuned(self, agent: Agent) -> Agent:
        if not (agent.needs_tuning and agent in self.tuned):
            return agent
        return replace(self.tuned[agent][0], compiled=agent.compiled)

    def budget_of(self, agent: Agent) -> Budget:
        return with_restarts(self.budget, self.problem, agent) if self.restarts else self.budget

    def batch(self, agents: Sequence[Agent], runs: range) -> Batch:
        budget = self.budget_of(agents[0])
        layout = layout_for(self.problem, agents[0])
        followed = followed_policy(self.problem, layout, self.followed)
        return Batch(self.problem, agents, layout, budget, self.seed, runs, followed)


class Shard(NamedTuple):
    """Some runs of some settings that can share a batch."""

    settings: list[int]
    agents: list[Agent]
    runs: range
    loop: tuple[KernelSpec, int]
    """Equal for shards that run the same compiled code."""

    @property
    def size(self) -> int:
        return len(self.settings) * len(self.runs)


def cut_into_shards(conditions: Conditions, agents: Sequence[Agent], runs: range) -> list[Shard]:
    """The shards of one setting are listed together, in the order of their runs."""
    following = conditions.followed is not None
    agents = conditions.completed(agents)
    layouts: dict[Any, Layout] = {}
    groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for index, agent in enumerate(agents):
        rows = _rows_key(agent)
        if rows not in layouts:
            layouts[rows] = _checked_layout(conditions, agent)
        loop = spec_of(agent, layouts[rows], following), id(agent.source())
        limit = limit_of(agent, following) if conditions.checkpoints else None
        groups[rows, loop, limit, _code_key(agent)].append(index)

    shards = []
    for (rows, loop, *_), members in groups.items():
        size = _runs_per_shard(conditions, layouts[rows], len(agents) * len(runs))
        settings_each = max(1, size // len(runs))
        runs_each = math.ceil(len(runs) / math.ceil(len(runs) / size))
        for first in range(0, len(members), settings_each):
            settings = members[first : first + settings_each]
            chosen = [agents[index] for index in settings]
            for run in range(0, len(runs), runs_each):
                shards.append(Shard(settings, chosen, runs[run : run + runs_each], loop))
    return shards


def _checked_layout(conditions: Conditions, agent: Agent) -> Layout:
    """A policy that does not fit, or a memory too long to evaluate, is refused before any training."""
    layout = layout_for(conditions.problem, agent)
    followed_policy(conditions.problem, layout, conditions.followed)
    if isinstance(conditions.problem, Model):
        product_for(conditions.problem, agent)
    return layout


def _rows_key(agent: Agent) -> tuple[Any, ...]:
    """Equal for agents whose tables are laid out alike."""
    features = agent.features.tobytes() if isinstance(agent.features, np.ndarray) else agent.features
    memory = agent.memory, agent.remember_actions, agent.memory_bits, agent.backoff
    tiles = agent.tilings, agent.tiles, agent.bounds
    return features, memory, tiles, agent.counts_visits, isinstance(agent.initial_q, np.ndarray)


def _code_key(agent: Agent) -> tuple[Any, ...]:
    return type(agent), agent.compiled, *(id(one.function) for one in agent.function_settings)


def _runs_per_shard(conditions: Conditions, layout: Layout, all_runs: int) -> int:
    """Enough to hide a shard's overhead; few enough to fit in memory, share out and repeat if stopped."""
    if isinstance(conditions.problem, Live):
        return 1
    budget = conditions.budget
    steps = budget.steps or budget.size * _STEPS_PER_EPISODE
    wanted = min(max(all_runs * steps // _SHARDS_WANTED, _MIN_STEPS), _MAX_STEPS)
    pairs = len(layout.rows) * len(layout.rows.actions)
    fitting = _MAX_BYTES // (8 * (pairs * (4 + len(conditions.checkpoints)) + 4 * budget.bins + 64))
    return max(1, min(max(wanted // steps // LANES, 1) * LANES, fitting))
