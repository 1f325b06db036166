"""How long to train, and the fixed defaults for agents that are not tuned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.schedules import Linear
from tdlab.agents.setting_checks import LARGEST_ALPHA
from tdlab.errors import InputError, check_count
from tdlab.learning.engine.choose_features import layout_for
from tdlab.problems import Problem, is_hidden
from tdlab.problems.live_environment import Box, Live
from tdlab.problems.model import DEFAULT_MAX_STEPS, Model
from tdlab.support.arrays import Ints

BINS = 100
"""Under a budget of steps, the curves have this many points."""

SHORTEST_EPISODE = 50

TABLE_RATE = 0.1
TILE_RATE = 0.3
# A row that stands for several states has noisier targets, and a greedy policy is more easily trapped.
HIDDEN_ALPHA, HIDDEN_EPSILON = 0.02, 0.4
POLICY_ALPHA = 0.001
"""A gradient step is as large as the return, and one that is too large leaves a policy that tries nothing."""


@dataclass(frozen=True)
class Budget:
    """Either `episodes` or `steps`, for each run."""

    episodes: int | None
    steps: int | None
    max_steps: int | None
    """Where an episode is cut; None for never."""

    @property
    def unit(self) -> str:
        return "episodes" if self.episodes else "steps"

    @property
    def size(self) -> int:
        return self.episodes or self.steps or 0

    @property
    def bins(self) -> int:
        return self.episodes or min(BINS, self.steps or 0)

    @property
    def bin_ends(self) -> Ints:
        """The time at which each point of a curve ends."""
        ends = np.arange(1, self.bins + 1)
        return ends * self.steps // self.bins if self.steps else ends

    def resized(self, size: int) -> "Budget":
        return replace(self, episodes=size) if self.episodes else replace(self, steps=size)

    def __str__(self) -> str:
        return f"{self.size:,} {self.unit}"


def budget_for(
    problem: Problem,
    episodes: int | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
    agents: Sequence[Agent] = (),
) -> Budget:
    """Check what the user gave, and fill in the rest to suit the problem."""
    if episodes is not None and steps is not None:
        raise InputError("episodes and steps are two kinds of budget; give only one.")
    limit = problem.max_steps if max_steps is None else check_count("max_steps", max_steps, high=10**15)
    if isinstance(problem, Live) and problem.time_limit and limit:
        limit = min(limit, problem.time_limit)  # the environment cuts its episodes whatever is asked
    if episodes is not None:
        if limit is None:
            raise InputError(f"{problem.name} never ends an episode; train it by steps, or give max_steps.")
        return Budget(check_count("episodes", episodes, high=10**12), None, limit)
    if steps is not None:
        return Budget(None, check_count("steps", steps, high=10**15), limit)
    if isinstance(problem.observations, Box):
        return Budget(500 if isinstance(problem, Live) else 2000, None, limit)
    return for_updates(Budget(None, _default_steps(problem), limit), agents)


def for_updates(budget: Budget, agents: Sequence[Agent]) -> Budget:
    """A default budget counts updates, so agents that plan between steps take fewer steps."""
    updates = min((agent.updates_per_step for agent in agents), default=1)
    return budget if updates == 1 else budget.resized(max(int(float(f"{budget.size / updates:.1g}")), 1))


def with_restarts(budget: Budget, problem: Problem, agent: Agent) -> Budget:
    """Scores are taken from the start, so play that never comes back to where it starts is restarted.

    An agent with memory, or one that sees nothing at first, is in its first rows only once.
    """
    if not (isinstance(problem, Model) and problem.continuing and problem.time_limit is None):
        return budget
    if budget.max_steps is None and not (agent.remembers or problem.starts_unseen):
        return budget
    return replace(budget, max_steps=max(horizon_of(problem.gamma), 10 * agent.memory))


def horizon_of(gamma: float) -> int:
    """After 5 / (1 − γ) steps, under 1% of a return is left."""
    steps = math.ceil(round(5 / (1 - gamma), 6)) if gamma < 1 else DEFAULT_MAX_STEPS
    return max(SHORTEST_EPISODE, min(steps, DEFAULT_MAX_STEPS))


def _default_steps(problem: Problem) -> int:
    if isinstance(problem, Live):
        return 200_000  # each costs a call into Python
    if not isinstance(problem, Model):
        return 5_000_000
    pairs = int(problem.legal.sum())
    certain = len(problem.outcomes.pair) == pairs and not problem.hidden and not problem.outcomes.noise.any()
    # Without chance there is no noise to average away.
    if certain and pairs <= 500:
        return 2_000_000 if pairs <= 200 else 5_000_000
    return 20_000_000 if pairs <= 20_000 else 100_000_000


def sensitivity_of(problem: Problem, agent: Agent) -> float:
    return 1.0 if agent.features is None else layout_for(problem, agent).sensitivity


def scaled_rate(alpha: float, sensitivity: float) -> float:
    """The α that moves Q with these features about as far as `alpha` moves a table."""
    return alpha if sensitivity == 1 else min(float(f"{alpha / sensitivity:.2g}"), LARGEST_ALPHA)


def with_defaults(agent: Agent, problem: Problem, budget: Budget) -> Agent:
    """The agent as it will be trained: α and ε, if left out, fall to 0 over the budget."""
    alpha = epsilon = TILE_RATE if isinstance(problem.observations, Box) else TABLE_RATE
    if is_hidden(problem):
        alpha, epsilon = HIDDEN_ALPHA, HIDDEN_EPSILON
    if agent.learns_policy:
        alpha = POLICY_ALPHA
    if agent.alpha is None:
        alpha = scaled_rate(alpha, sensitivity_of(problem, agent))
    return agent.with_defaults(Linear(alpha), Linear(epsilon), budget.episodes, budget.steps)
