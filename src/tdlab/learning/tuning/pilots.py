"""Short trainings, and what greedy policies then earn in fresh play. Nothing here reads a model's table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.agents.schedules import Linear
from tdlab.agents.setting_checks import LARGEST
from tdlab.errors import InputError
from tdlab.jit.rng import mix
from tdlab.kernels import run_state
from tdlab.learning.budget import Budget, horizon_of
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.choose_features import Layout, layout_for
from tdlab.learning.engine.frozen_runs import sarsa_with_rows_of
from tdlab.learning.engine.run_batch import run_batch
from tdlab.problems import Problem
from tdlab.problems.live_environment import Live
from tdlab.problems.model import DEFAULT_MAX_STEPS, Model
from tdlab.support.arrays import Floats

MIN_EPISODES = 4
"""Play is cut so that at least this many episodes end."""
MAX_CONSTANT_ACTIONS = 16


class Earned(NamedTuple):
    """What one policy earned in fresh play."""

    value: float
    """The mean discounted return. Where play was cut, it is taken to go on as it began."""
    discounted_return: float
    """The same as it was played."""
    deviation: float
    """The standard deviation of one episode's."""
    episodes: float
    reward_per_step: float
    length: float
    terminated: bool
    """Whether any episode ended by itself."""

    @property
    def error(self) -> float:
        return self.deviation / math.sqrt(self.episodes)

    @property
    def certain(self) -> bool:
        return self.deviation <= 1e-9 * abs(self.value)

    def beats(self, other: "Earned", errors: float = 2) -> bool:
        """By more than so many standard errors, and than rounding explains."""
        noise = errors * math.hypot(self.error, other.error) + 1e-9 * abs(self.value)
        return self.value - other.value > noise


@dataclass
class Pilots:
    """Trains and plays on random numbers that the training proper does not use, and counts the steps."""

    problem: Problem
    seed: int
    threads: int
    tick: Callable[[int], None] = lambda _: None
    """Called now and then with the steps so far."""
    horizon: int | None = None
    """Where play is cut, if not where the discount leaves next to nothing."""
    runs: int = 0
    steps: int = 0

    def train(self, agents: Sequence[Agent], layout: Layout, budget: Budget) -> Batch:
        """One run of each. They share their random numbers, so that settings make more of the difference."""
        batch = Batch(self.problem, agents, layout, budget, derived_seed(self.seed, budget.size), range(1))
        self.runs += len(agents)
        self._run(batch)
        return batch

    def play(self, batch: Batch, steps: int, values: Floats | None = None) -> list[Earned]:
        """The greedy policy of each run, or of these `values` in its place, for so many steps."""
        problem, agent, layout = self.problem, batch.agents[0], batch.layout
        values = layout.values_from(batch.weights()) if values is None else values
        # Rates of the pilots' kind share their compiled loop.
        still = Linear(0.0, steps=1) if batch.budget.steps else Linear(0.0, episodes=1)
        rate = {"temperature": agent.temperature} if agent.learns_policy else {"epsilon": still}
        limit = batch.budget.max_steps or DEFAULT_MAX_STEPS
        horizon = min(self.horizon or (horizon_of(problem.gamma) if problem.gamma < 1 else limit), limit)
        fresh = Batch(
            problem if isinstance(problem, Model) else replace(problem, training_seed=batch.seed),
            [replace(sarsa_with_rows_of(agent), alpha=still, **rate)]
            * (len(values) // len(batch.run_numbers)),
            Layout(layout.rows, layout.offsets, layout.successors),
            Budget(None, steps, min(horizon, steps // MIN_EPISODES)),
            derived_seed(self.seed, 0),
            batch.run_numbers,
        )
        fresh.table[:, :, run_state.VALUE] = values
        fresh.records["scale"] = LARGEST
        self._run(fresh)
        return [_earned(fresh, run, horizon) for run in range(len(values))]

    def play_blindly(self, agent: Agent, budget: Budget, steps: int) -> tuple[Earned, dict[int, Earned]]:
        """Random play, and each action throughout; of many actions, some evenly spread."""
        n_actions = self.problem.n_actions
        actions = np.linspace(0, n_actions - 1, min(n_actions, MAX_CONSTANT_ACTIONS)).round().astype(int)
        tiles = 1 if self.problem.n_observations is None else None
        blind = Sarsa(alpha=0.0, epsilon=0.0, tiles=tiles, tilings=agent.tilings, compiled=agent.compiled)
        layout = layout_for(self.problem, blind)
        weights = np.zeros((1 + len(actions), layout.n_rows, n_actions))
        weights[1 + np.arange(len(actions)), :, actions] = 1.0
        batch = Batch(self.problem, [blind], layout, budget, derived_seed(self.seed, 0), range(1))
        random, *constant = self.play(batch, steps, weights)
        return random, dict(zip(actions.tolist(), constant, strict=True))

    def _run(self, batch: Batch) -> None:
        try:
            run_batch(batch, self.threads, progress=lambda _: self.tick(self.steps))
        except InputError as error:
            if isinstance(self.problem, Live):  # the message counts the steps of this run
                error.args = (f"{error} (That run was a pilot, and no part of the training.)",)
            raise
        self.steps += int(batch.records["steps"].sum())


def derived_seed(seed: int, purpose: int) -> int:
    return int(mix(mix(np.array([seed], np.uint64)) ^ np.uint64(purpose + 1))[0])


def _earned(batch: Batch, run: int, horizon: int) -> Earned:
    curves, record = batch.curves[run], batch.records[run]
    totals, counts = curves[run_state.DISCOUNTED_RETURNS], curves[run_state.EPISODES_ENDED]
    episodes, gamma = counts.sum(), batch.problem.gamma
    mean, ended = totals.sum() / episodes, counts > 0
    variance = ((totals - counts * mean)[ended] ** 2 / counts[ended]).sum() / max(ended.sum() - 1, 1)
    cut, limit = record["cut_episodes"] / episodes, batch.budget.max_steps or horizon
    # The share of the value that was not played. With it, c more on each endless reward adds c / (1 − γ).
    left = cut * gamma**limit if gamma < 1 else (cut == 1) * (1 - limit / horizon)
    return Earned(
        value=float(mean / (1 - left)),
        discounted_return=float(mean),
        deviation=math.sqrt(variance) / float(1 - left),
        episodes=float(episodes),
        reward_per_step=float(curves[run_state.REWARDS].sum() / record["steps"]),
        length=float(curves[run_state.LENGTHS].sum() / episodes),
        terminated=bool(record["cut_episodes"] < episodes),
    )
