"""How good the policies of a batch are: exactly on a model, and otherwise by fresh rollouts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tdlab.agents.agent import LARGEST
from tdlab.agents.exploration import epsilon_greedy
from tdlab.errors import InputError, check_count
from tdlab.jit.rng import mix
from tdlab.kernels import state
from tdlab.learning.budget import Budget
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.run_batch import run_batch
from tdlab.learning.learned_policies import exploring_policies, last_exploration
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints

ROLLOUT_EPISODES = 100
POLICY_MEASURES = ("value", "return", "reward_per_step", "ending_chance", "expected_steps")


def scores(
    batch: Batch, threads: int, measure: str = "value", exploring: bool = False, horizon: int | None = None
) -> Floats:
    """(runs,): a measure of each run's greedy or exploring policy."""
    _check_measure(measure)
    if not isinstance(batch.problem, Model):
        return _sampled_scores(rollouts(batch, threads, ROLLOUT_EPISODES, exploring, horizon), measure)
    policies = exploring_policies(batch) if exploring else lambda runs: epsilon_greedy(batch.values(runs))
    return exact_scores(batch, policies, len(batch.records), threads, measure, horizon)


def exact_scores(
    batch: Batch,
    policies: Callable[[Ints], Floats],
    count: int,
    threads: int,
    measure: str = "value",
    horizon: int | None = None,
) -> Floats:
    """InducedChain `count` policies on the batch's model and rows."""
    from tdlab.exact.evaluation.product_mdp import product_mdp
    from tdlab.exact.judging import score_policies

    _check_measure(measure)
    model, agent = batch.problem, batch.agents[0]
    if not isinstance(model, Model):
        raise InputError(f"{model.name} has no model, so nothing is exact; use rollouts.")
    product = product_mdp(model, agent.memory, agent.remember_actions)
    return score_policies(product, policies, count, measure, model.gamma, horizon, threads)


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
    fresh = Batch(
        batch.problem,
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


def _check_measure(measure: str) -> None:
    if measure not in POLICY_MEASURES:
        raise InputError(f"measure is {measure!r}; give one of {', '.join(POLICY_MEASURES)}.")


def _sampled_scores(played: Batch, measure: str) -> Floats:
    means: Floats = played.curves.mean(axis=2)
    returns, lengths = means[:, state.RETURNS], means[:, state.LENGTHS]
    measures: dict[str, Floats] = {
        "value": means[:, state.DISCOUNTED_RETURNS],
        "return": returns,
        "reward_per_step": returns / lengths,
        "ending_chance": 1 - played.records["cut_episodes"] / played.records["episodes"],
        "expected_steps": lengths,
    }
    return measures[measure]
