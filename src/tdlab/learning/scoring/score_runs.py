"""The one place that scores the policies of a batch: exactly on a model, and otherwise by fresh rollouts."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.exploration import softmax
from tdlab.errors import InputError
from tdlab.exact.evaluation.product_mdp import ProductMDP, product_mdp
from tdlab.exact.judging import score_policies
from tdlab.kernels import run_state
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.frozen_runs import rollouts
from tdlab.learning.learned_policies import exploring_policies, has_exploring_table, last_exploration
from tdlab.learning.scoring.reachable_policy import distinct_greedy_choices
from tdlab.learning.scoring.reference_values import main_measure
from tdlab.problems import Problem
from tdlab.problems.memory_bits import with_memory_bits
from tdlab.problems.model import Model
from tdlab.support.arrays import Bools, Floats, Ints

ROLLOUT_EPISODES = 100
POLICY_MEASURES = ("value", "return", "reward_per_step", "ending_chance", "expected_steps")


def product_for(problem: Problem, agent: Agent) -> ProductMDP:
    """What an agent's policies are evaluated on. This refuses whatever cannot be scored exactly."""
    if not isinstance(problem, Model):
        raise InputError(f"{problem.name} has no model, so nothing is exact; use rollouts (--sampled).")
    return product_mdp(with_memory_bits(problem, agent.memory_bits), agent.memory, agent.remember_actions)


class RunScores:
    """Each score is worked out once. A measure of None is the problem's main one."""

    def __init__(self, batch: Batch, threads: int) -> None:
        self._batch, self._threads = batch, threads
        self._known: dict[tuple[str, bool, int | None], Floats] = {}

    def of(self, measure: str | None = None, exploring: bool = False, horizon: int | None = None) -> Floats:
        """(runs,): a measure of each run's greedy or exploring policy."""
        measure = self._checked(measure, horizon)
        exploring |= self._batch.agents[0].learns_policy
        key = measure, exploring, horizon
        if key in self._known:
            return self._known[key].copy()
        if not isinstance(self._batch.problem, Model):
            for name, estimates in self._sampled(exploring, horizon).items():
                self._known[name, exploring, horizon] = estimates
        elif exploring:
            runs = np.arange(len(self._batch.agents) * len(self._batch.run_numbers))
            self._known[key] = self.exploring(runs, measure, horizon)
        else:
            self._known[key] = self._greedy(*self._last_choices, measure, horizon)
        return self._known[key].copy()

    def exploring(self, runs: Ints, measure: str | None = None, horizon: int | None = None) -> Floats:
        """For some runs, with exploration as training left it. It is exact unless preferences are drawn."""
        if not has_exploring_table(self._batch):
            return self._sampled(True, horizon)[self._checked(measure, horizon)][runs]
        policies = exploring_policies(self._batch)
        return self._exact(lambda some: policies(runs[some]), len(runs), measure, horizon)

    def of_tables(self, tables: Floats, measure: str | None = None, horizon: int | None = None) -> Floats:
        """Exactly, for the greedy policy of each of (..., rows, actions). NaN for a table that is all NaN."""
        listed = tables.reshape(-1, *tables.shape[-2:])
        missing = np.isnan(tables).all(axis=(-2, -1))
        if self._batch.agents[0].learns_policy:
            temperatures = np.nan_to_num(last_exploration(self._batch), nan=1.0).repeat(
                missing.size // len(tables)
            )
            listed = np.where(missing.reshape(-1, 1, 1) & self._batch.ever_legal, 0.0, listed)
            policies = softmax(listed, temperatures[:, None, None])
            found = self._exact(policies.__getitem__, len(policies), measure, horizon)
        else:
            found = self._greedy(*distinct_greedy_choices(self._product, listed), measure, horizon)
        return np.where(missing, np.nan, found.reshape(missing.shape))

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

    def _sampled(self, exploring: bool, horizon: int | None) -> dict[str, Floats]:
        batch = self._batch
        endless = isinstance(batch.problem, Model) and not (horizon or batch.budget.max_steps)
        if exploring and (endless or (batch.behaviour_needs_code and not batch.agents[0].has_code)):
            return dict.fromkeys(POLICY_MEASURES, np.full(len(batch.records), np.nan))
        return _estimates(rollouts(batch, self._threads, ROLLOUT_EPISODES, exploring, horizon))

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


def _estimates(played: Batch) -> dict[str, Floats]:
    means: Floats = played.curves.mean(axis=2)
    returns, lengths = means[:, run_state.RETURNS], means[:, run_state.LENGTHS]
    return {
        "value": means[:, run_state.DISCOUNTED_RETURNS],
        "return": returns,
        "reward_per_step": returns / lengths,
        "ending_chance": 1 - played.records["cut_episodes"] / played.records["episodes"],
        "expected_steps": lengths,
    }
