"""The one place that scores the policies of a batch: exactly on a model, and otherwise by fresh rollouts."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from tdlab.agents.agent import LARGEST, Agent
from tdlab.errors import InputError, check_count
from tdlab.exact.evaluation.product_mdp import ProductMDP, product_mdp
from tdlab.exact.judging import score_policies
from tdlab.jit.rng import mix
from tdlab.kernels import state
from tdlab.learning.budget import Budget
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.run_batch import run_batch
from tdlab.learning.learned_policies import exploring_policies, last_exploration
from tdlab.learning.scoring.reachable_policy import distinct_greedy_choices
from tdlab.learning.scoring.reference_values import main_measure
from tdlab.problems import Problem
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints

ROLLOUT_EPISODES = 100
POLICY_MEASURES = ("value", "return", "reward_per_step", "ending_chance", "expected_steps")


def product_for(problem: Problem, agent: Agent) -> ProductMDP:
    """What an agent's policies are evaluated on. This refuses whatever cannot be scored exactly."""
    if not isinstance(problem, Model):
        raise InputError(f"{problem.name} has no model, so nothing is exact; use rollouts (--sampled).")
    return product_mdp(problem, agent.memory, agent.remember_actions)


class RunScores:
    """Each score is worked out once. A measure of None is the problem's main one."""

    def __init__(self, batch: Batch, threads: int) -> None:
        self._batch, self._threads = batch, threads
        self._known: dict[tuple[str, bool, int | None], Floats] = {}

    def of(self, measure: str | None = None, exploring: bool = False, horizon: int | None = None) -> Floats:
        """(runs,): a measure of each run's greedy or exploring policy."""
        measure = self._checked(measure, horizon)
        key = measure, exploring, horizon
        if key in self._known:
            return self._known[key].copy()
        if not isinstance(self._batch.problem, Model):
            played = rollouts(self._batch, self._threads, ROLLOUT_EPISODES, exploring, horizon)
            self._known |= {(name, exploring, horizon): found for name, found in _estimates(played).items()}
        elif exploring:
            runs = np.arange(len(self._batch.agents) * len(self._batch.run_numbers))
            self._known[key] = self.exploring(runs, measure, horizon)
        else:
            self._known[key] = self._greedy(*self._last_choices, measure, horizon)
        return self._known[key].copy()

    def exploring(self, runs: Ints, measure: str | None = None, horizon: int | None = None) -> Floats:
        """Exactly, for some runs alone, with exploration as training left it."""
        policies = exploring_policies(self._batch)
        return self._exact(lambda some: policies(runs[some]), len(runs), measure, horizon)

    def of_tables(self, tables: Floats, measure: str | None = None, horizon: int | None = None) -> Floats:
        """Exactly, for the greedy policy of each of (..., rows, actions). NaN for a table that is all NaN."""
        choices = distinct_greedy_choices(self._product, tables.reshape(-1, *tables.shape[-2:]))
        found = self._greedy(*choices, measure, horizon).reshape(tables.shape[:-2])
        return np.where(np.isnan(tables).all(axis=(-2, -1)), np.nan, found)

    @property
    def _product(self) -> ProductMDP:
        return product_for(self._batch.problem, self._batch.agents[0])

    @cached_property
    def _last_choices(self) -> tuple[Bools, Ints]:
        return distinct_greedy_choices(self._product, self._batch.values())

    def _greedy(self, distinct: Bools, which: Ints, measure: str | None, horizon: int | None) -> Floats:
        """Tables differ from run to run, but their greedy routes often agree, and each is evaluated once."""

        def policies(some: Ints) -> Floats:
            shares: Floats = distinct[some] / distinct[some].sum(axis=2, keepdims=True)
            return shares

        return self._exact(policies, len(distinct), measure, horizon)[which]

    def _exact(
        self, policies: Callable[[Ints], Floats], count: int, measure: str | None, horizon: int | None
    ) -> Floats:
        measure, gamma = self._checked(measure, horizon), self._batch.problem.gamma
        return score_policies(self._product, policies, count, measure, gamma, horizon, self._threads)

    def _checked(self, measure: str | None, horizon: int | None) -> str:
        if measure is None:  # within a horizon every value is finite
            return main_measure(self._batch.problem) if horizon is None else "value"
        if measure not in POLICY_MEASURES:
            raise InputError(f"measure is {measure!r}; give one of {', '.join(POLICY_MEASURES)}.")
        return measure


def rollouts(batch: Batch, threads: int, episodes: int, exploring: bool, horizon: int | None = None) -> Batch:
    """New runs, on seeds that training did not use, that act on the learned values and learn nothing."""
    limit = (batch.budget.max_steps or state.NEVER) if horizon is None else check_count("horizon", horizon)
    if limit == state.NEVER:
        raise InputError(f"{batch.problem.name} never ends an episode; give a horizon.")
    frozen = replace(
        batch.agents[0], alpha=0.0, lam=0.0, trace="replacing", n_step=1, double=False, initial_q=0.0
    )
    if not exploring:
        frozen = replace(frozen, epsilon=0.0, temperature=None)
    elif batch.variant.exploration_kind != state.BY_VISITS:
        frozen = replace(frozen, **{"epsilon" if frozen.temperature is None else "temperature": 0.0})  # type: ignore[arg-type]
    problem = batch.problem
    fresh = Batch(
        problem if isinstance(problem, Model) else replace(problem, training_seed=batch.seed),
        [frozen] * len(batch.agents),
        batch.layout,
        Budget(check_count("episodes", episodes), None, limit),
        int(mix(np.array([batch.seed], np.uint64) ^ np.uint64(0x5C0DE))[0]),
        batch.run_numbers,
        batch.followed if exploring else None,
    )
    fresh.table[:, :, state.VALUE] = np.nan_to_num(batch.values())
    fresh.records["scale"] = LARGEST  # values that cannot change cannot diverge, however small the rewards
    if exploring:
        fresh.table[:, :, state.VISITS] = batch.table[:, :, state.VISITS]
        fresh.records["exploration"], fresh.powers = batch.records["exploration"], batch.powers
        fresh.records["exploration"]["by_episodes"] = False
        if batch.variant.exploration_kind != state.BY_VISITS:
            fresh.records["exploration"]["now"] = last_exploration(batch)
    run_batch(fresh, threads)
    return fresh


def _estimates(played: Batch) -> dict[str, Floats]:
    means: Floats = played.curves.mean(axis=2)
    returns, lengths = means[:, state.RETURNS], means[:, state.LENGTHS]
    return {
        "value": means[:, state.DISCOUNTED_RETURNS],
        "return": returns,
        "reward_per_step": returns / lengths,
        "ending_chance": 1 - played.records["cut_episodes"] / played.records["episodes"],
        "expected_steps": lengths,
    }
