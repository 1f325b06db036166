"""Runs that act on what a batch has learned, and learn nothing."""

from dataclasses import replace

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.agents.schedules import counts_visits
from tdlab.agents.setting_checks import LARGEST
from tdlab.errors import InputError, check_count
from tdlab.jit.rng import mix
from tdlab.kernels import run_state
from tdlab.learning.budget import Budget
from tdlab.learning.engine.batch import Batch
from tdlab.learning.engine.run_batch import run_batch
from tdlab.learning.learned_policies import last_exploration
from tdlab.problems.model import Model


def sarsa_with_rows_of(agent: Agent) -> Sarsa:
    """Any method acts as SARSA does on the same values, and that loop is likely to be compiled already."""
    kept = "memory", "remember_actions", "memory_bits", "features", "compiled"
    return Sarsa(alpha=0.0, **{name: getattr(agent, name) for name in kept})


def rollouts(batch: Batch, threads: int, episodes: int, exploring: bool, horizon: int | None = None) -> Batch:
    """New runs, on seeds that training did not use: greedy, or exploring as training left off."""
    limit = batch.budget.max_steps if horizon is None else check_count("horizon", horizon)
    if limit is None:
        raise InputError(f"{batch.problem.name} never ends an episode; give a horizon.")
    exploring |= batch.agents[0].learns_policy
    agent, own_code = batch.agents[0], exploring and batch.behaviour_needs_code
    by_visits = exploring and counts_visits(agent.exploration)
    rate = "temperature" if exploring and agent.temperature is not None else "epsilon"
    plain = sarsa_with_rows_of(agent)
    problem = batch.problem
    fresh = Batch(
        problem if isinstance(problem, Model) else replace(problem, training_seed=batch.seed),
        batch.agents if own_code else [replace(plain, **{rate: 0.0})] * len(batch.agents),  # type: ignore[arg-type]
        batch.layout,
        Budget(check_count("episodes", episodes), None, limit),
        int(mix(np.array([batch.seed], np.uint64) ^ np.uint64(0x5C0DE))[0]),
        batch.run_numbers,
        batch.followed if exploring else None,
    )
    if own_code:
        fresh.table[:] = batch.flushed_table()
        fresh.method = batch.method
        fresh.spec = fresh.spec._replace(learns=False)
    else:
        fresh.table[:, :, run_state.VALUE] = batch.weights()
    fresh.records["scale"] = LARGEST  # values that cannot change cannot diverge, however small the rewards
    if exploring:
        kind = batch.spec.exploration_kind if by_visits else run_state.CONSTANT
        fresh.spec = fresh.spec._replace(exploration_kind=kind)
        fresh.table[:, :, run_state.VISITS] = batch.table[:, :, run_state.VISITS]
        fresh.records["exploration"], fresh.powers = batch.records["exploration"], batch.powers
        fresh.records["exploration"]["by_episodes"] = False
        if not by_visits:
            fresh.records["exploration"]["now"] = last_exploration(batch)
    run_batch(fresh, threads)
    return fresh
