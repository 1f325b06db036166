"""The exact answers beside learned ones. Each is worked out once, however many settings need it."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdlab.agents.agent import Agent, QLearning
from tdlab.agents.schedules import ByVisits, as_schedule
from tdlab.errors import InputError
from tdlab.exact.linalg.csr import TIED
from tdlab.exact.solving import Solution, solve
from tdlab.problems import Problem
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats

if TYPE_CHECKING:
    from tdlab.exact.pomdp.policy_search import BestDeterministic

SEARCH_SECONDS = 1.0
"""With hidden state, how long the best deterministic policy for each memory is searched for."""


class Best(NamedTuple):
    value: float
    proved: bool


class Targets:
    """NaN stands for an answer that this problem does not have."""

    def __init__(self, problem: Problem) -> None:
        self.model = problem if isinstance(problem, Model) else None
        self._solutions: dict[float, Solution] = {}
        self._searched: dict[tuple[int, bool], BestDeterministic | None] = {}

    def greedy(self, agent: Agent) -> Best:
        """The optimum; with hidden state, the best deterministic policy for the agent's memory."""
        if optimum := self.solution(0):
            return Best(optimum.value, True)
        found = self.deterministic(agent)
        return Best(found.value, found.proved) if found else Best(math.nan, False)

    def deterministic(self, agent: Agent) -> "BestDeterministic | None":
        """Where state is hidden: the best that a short search finds for the agent's memory."""
        memory = agent.memory, agent.remember_actions
        if self.model and self.model.hidden and memory not in self._searched:
            from tdlab.exact.pomdp.policy_search import best_deterministic

            try:
                self._searched[memory] = best_deterministic(self.model, *memory, SEARCH_SECONDS)
            except InputError:  # too large to search, which must not cost the user the experiment
                self._searched[memory] = None
        return self._searched.get(memory)

    def exploring(self, epsilon: float) -> float:
        """The value of the best ε-greedy policy."""
        solution = self.solution(epsilon)
        return solution.value if solution else math.nan

    def solution(self, epsilon: float) -> Solution | None:
        if self.model is None or self.model.hidden or math.isnan(epsilon):
            return None
        if epsilon not in self._solutions:
            self._solutions[epsilon] = solve(self.model, epsilon)
        return self._solutions[epsilon]


def reaches(values: Floats, best: float | Floats) -> Bools:
    """Which values are as good as `best`, up to rounding."""
    close: Bools = np.isclose(values, best, rtol=TIED, atol=TIED * 1e-3) | (values > best)
    return close


def share_reaching(values: Floats, best: float | Floats) -> Floats:
    """Of the runs along the last axis. NaN where `best` is not finite, since infinite values all tie."""
    return np.where(np.isfinite(best), reaches(values, np.asarray(best)[..., None]).mean(axis=-1), np.nan)


NO_LIMIT = "with hidden state, memory or a temperature that stays above 0, there is no one exact table"


def limit_of(agent: Agent) -> tuple[float, float | None] | None:
    """The ε and the γ of the exact table that an agent's Q should approach. Softmax may have several."""
    if isinstance(agent, QLearning) or agent.exploration is None or isinstance(agent.exploration, ByVisits):
        return 0.0, agent.gamma
    last = as_schedule(agent.exploration).numbers().end
    return None if last and agent.temperature is not None else (last, agent.gamma)


def limiting_table(model: Model, agent: Agent) -> Floats | None:
    """That table, where the agent's rows are the states."""
    if model.hidden or agent.remembers or (limit := limit_of(agent)) is None:
        return None
    epsilon, gamma = limit
    return solve(model if gamma is None else replace(model, gamma=gamma), epsilon).q
