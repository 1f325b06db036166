"""An experiment, and how it is cut into shards.

The cut depends on the experiment alone, never on the machine. Shards are joined in a fixed order, so the
results have the same bits whoever ran which shard, and whenever.
"""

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

MEASURES = ("return", "discounted_return", "reward_per_step")
MAX_POINTS = 1_000
"""A longer curve is thinned to this many points, each the mean of some episodes in a row."""

_STEPS_PER_EPISODE = 50  # a guess, which only sets the size of a shard
_FEWEST_STEPS, _MOST_STEPS = 2_000_000, 50_000_000
_SHARDS_WANTED = 16
_MOST_BYTES = 64_000_000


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
        """The agents with their defaults filled in. Constant rates need none; a large sweep feels that."""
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
    spec: KernelSpec


def cut_into_shards(conditions: Conditions, agents: Sequence[Agent], runs: range) -> list[Shard]:
    """The shards of one setting are listed together, in the order of their runs."""
    problem, following = conditions.problem, conditions.followed is not None
    agents = conditions.completed(agents)
    layouts: dict[Any, Layout] = {}
    groups: dict[tuple[Any, KernelSpec, Any, Any], list[int]] = defaultdict(list)
    for index, agent in enumerate(agents):
        shape = _what_shapes_rows(agent)
        if shape not in layouts:
            layouts[shape] = layout_for(problem, agent)
            followed_policy(problem, layouts[shape], conditions.followed)
            if isinstance(problem, Model):  # a memory too long to evaluate is refused now, not after training
                product_for(problem, agent)
        limit = limit_of(agent, following) if conditions.checkpoints else None
        groups[shape, spec_of(agent, layouts[shape], following), limit, _what_shapes_code(agent)].append(
            index
        )

    shards = []
    for (shape, spec, *_), members in groups.items():
        size = _runs_per_shard(conditions, layouts[shape], len(agents) * len(runs))
        together, parts = max(1, size // len(runs)), -(-len(runs) // size)
        each = -(-len(runs) // parts)
        for first in range(0, len(members), together):
            settings = members[first : first + together]
            chosen = [agents[index] for index in settings]
            shards += [
                Shard(settings, chosen, runs[run : run + each], spec) for run in range(0, len(runs), each)
            ]
    return shards


def _what_shapes_rows(agent: Agent) -> tuple[Any, ...]:
    tiles = agent.tilings, agent.tiles, agent.bounds, isinstance(agent.initial_q, np.ndarray)
    features = agent.features.tobytes() if isinstance(agent.features, np.ndarray) else agent.features
    return (
        features,
        agent.memory,
        agent.remember_actions,
        agent.memory_bits,
        agent.backoff,
        agent.counts_visits,
        *tiles,
    )


def _what_shapes_code(agent: Agent) -> tuple[Any, ...]:
    return (
        type(agent),
        id(agent.source()),
        agent.compiled,
        *(id(one.function) for one in agent.function_settings),
    )


def _runs_per_shard(conditions: Conditions, layout: Layout, all_runs: int) -> int:
    """Enough to hide the cost of a shard; few enough to fit in memory, to share out, and to lose."""
    if isinstance(conditions.problem, Live):
        return 1
    budget = conditions.budget
    steps = budget.steps or budget.size * _STEPS_PER_EPISODE
    wanted = min(max(all_runs * steps // _SHARDS_WANTED, _FEWEST_STEPS), _MOST_STEPS)
    pairs = len(layout.rows) * len(layout.rows.actions)
    fitting = _MOST_BYTES // (8 * (pairs * (4 + len(conditions.checkpoints)) + 4 * budget.bins + 64))
    return max(1, min(max(wanted // steps // LANES, 1) * LANES, fitting))
