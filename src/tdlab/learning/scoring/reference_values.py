"""The exact answers beside learned ones. Each is worked out once, however many settings need it."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.features.tabular import Rows
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.agents.schedules import ByVisits, Function, as_schedule
from tdlab.errors import InputError
from tdlab.exact.evaluation.evaluate import Evaluation, evaluate
from tdlab.exact.linalg.rounding import TIED
from tdlab.exact.solving import Solution, solve
from tdlab.learning.engine.choose_features import layout_for
from tdlab.problems import Problem
from tdlab.problems.memory_bits import with_memory_bits
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats

if TYPE_CHECKING:
    from tdlab.exact.pomdp.policy_search import BestPolicy

SEARCH_SECONDS = 1.0
"""With hidden state, how long the best deterministic policy for each memory is searched for."""
NO_LIMIT = (
    "there is no one exact table with hidden state, memory, infinite values, a temperature that stays above "
    "0, or a method whose fixed point is not known"
)

_infinite: WeakKeyDictionary[Model, bool] = WeakKeyDictionary()


def never_ends_undiscounted(problem: Problem) -> bool:
    return isinstance(problem, Model) and problem.gamma == 1 and problem.continuing


def main_measure(problem: Problem) -> str:
    """What policies are ranked by: their value or, where that is infinite for want of an end, their gain."""
    if not (isinstance(problem, Model) and never_ends_undiscounted(problem)):
        return "value"
    if problem not in _infinite:  # values stay finite where play can come to rest at no reward
        _infinite[problem] = solve(problem.fully_observed()).relative
    return "reward_per_step" if _infinite[problem] else "value"


class Best(NamedTuple):
    """A best policy, and its score by the problem's main measure."""

    policy: Policy
    score: float
    proved: bool


class References:
    """None or NaN stands for an answer that this problem does not have."""

    def __init__(self, problem: Problem) -> None:
        self.model = problem if isinstance(problem, Model) else None
        self._solutions: dict[float, Solution] = {}
        self._searched: dict[tuple[int, bool, int], BestPolicy | None] = {}

    def greedy(self, agent: Agent) -> Best | None:
        """The optimum; with hidden state, the best deterministic policy for the agent's memory."""
        if optimum := self.solution(0):
            return Best(optimum.policy, score_of(optimum), True)
        if (found := self.deterministic(agent)) is None:
            return None
        assert self.model
        score = found.value if main_measure(self.model) == "value" else found.reward_per_step or 0.0
        return Best(found.policy, score, found.proved)

    def deterministic(self, agent: Agent) -> "BestPolicy | None":
        """Where state is hidden: the best that a short search finds for the agent's memory."""
        memory = agent.memory, agent.remember_actions, agent.memory_bits
        if self.model and self.model.hidden and memory not in self._searched:
            from tdlab.exact.pomdp.policy_search import best_deterministic

            try:
                played = with_memory_bits(self.model, agent.memory_bits)
                self._searched[memory] = best_deterministic(played, *memory[:2], SEARCH_SECONDS)
            except InputError:  # too large to search, which must not cost the user the experiment
                self._searched[memory] = None
        return self._searched.get(memory)

    def exploring(self, epsilon: float) -> float:
        """The score of the best ε-greedy policy."""
        solution = self.solution(epsilon)
        return score_of(solution) if solution else math.nan

    def solution(self, epsilon: float) -> Solution | None:
        if self.model is None or self.model.hidden or math.isnan(epsilon):
            return None
        if epsilon not in self._solutions:
            self._solutions[epsilon] = solve(self.model, epsilon)
        return self._solutions[epsilon]


def score_of(solution: Solution) -> float:
    """By the problem's main measure."""
    return solution.value if main_measure(solution.model) == "value" else solution.reward_per_step


def main_score(answer: Solution | Evaluation) -> tuple[str, float]:
    """The measure that says how good this one policy is, and its amount."""
    if answer.model.continuing and np.isinf(answer.value):
        return "reward_per_step", answer.reward_per_step
    return "value", answer.value


def reaches(values: Floats, best: float | Floats) -> Bools:
    """Which values are as good as `best`, up to rounding."""
    close: Bools = np.isclose(values, best, rtol=TIED, atol=TIED * 1e-3) | (values > best)
    return close


def share_reaching(values: Floats, best: float | Floats) -> Floats:
    """Of the runs along the last axis. NaN where `best` is not finite, since infinite values all tie."""
    return np.where(np.isfinite(best), reaches(values, np.asarray(best)[..., None]).mean(axis=-1), np.nan)


class Limit(NamedTuple):
    """The exact table that an agent's Q approaches."""

    epsilon: float | None
    """It is the Q of the best policy that explores this much, or with None that of the policy followed."""
    gamma: float | None
    """None for the problem's."""
    fixed_target: bytes = b""
    """The probabilities of a fixed target policy, which then takes the place of the one followed."""


def limit_of(agent: Agent, following: bool) -> Limit | None:
    """None if there is no one table, or none is known. `following` says that a fixed policy acts."""
    if agent.average_reward:  # differential values are learned only up to a constant
        return None
    if agent.converges_to == "optimal":
        return Limit(0.0, agent.gamma)
    if agent.converges_to in ("on-policy", "target") and (target := agent.target_policy) is not None:
        fixed = isinstance(target, np.ndarray)
        return Limit(None, agent.gamma, target.tobytes()) if fixed else Limit(target, agent.gamma)
    if agent.converges_to not in ("on-policy", "target") or isinstance(agent.exploration, Function):
        return None
    if following:
        return Limit(None, agent.gamma)
    if agent.exploration is None or isinstance(agent.exploration, ByVisits):
        return Limit(0.0, agent.gamma)
    last = as_schedule(agent.exploration).numbers().end
    return None if last and agent.temperature is not None else Limit(last, agent.gamma)


def limiting_table(problem: Problem, agent: Agent, followed: Policy | None = None) -> Floats | None:
    """That table, if the problem has a model, the values are finite, and a best policy's rows are states."""
    if not isinstance(problem, Model) or (limit := limit_of(agent, followed is not None)) is None:
        return None
    model = problem if limit.gamma is None else replace(problem, gamma=limit.gamma)
    if limit.epsilon is None:
        rows = layout_for(problem, agent).rows
        assert isinstance(rows, Rows)
        policy = Policy(rows, agent.target_policy) if limit.fixed_target else followed
        assert policy
        evaluation = evaluate(model, policy)
        return evaluation.q if np.isfinite(evaluation.value) else None
    if model.hidden or agent.remembers:
        return None
    solution = solve(model, limit.epsilon)
    return solution.q if np.isfinite(solution.value) else None


def where_taken(model: Model, policy: Policy, table: Floats) -> Floats:
    """The table, with NaN for the pairs that the policy never takes, and so never learns."""
    reached = evaluate(model, policy).occupancy.sum(axis=1) > 0
    return np.where(reached[:, None] & (policy.probabilities > 0), table, np.nan)
