"""Exact scores for many policies at once, by the quickest way that the model allows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.exact.evaluation.align_policy import match_stack
from tdlab.exact.evaluation.batched_elimination import EliminationPlan, absorption, plan_for
from tdlab.exact.evaluation.induced_chain import InducedChain
from tdlab.exact.evaluation.product_mdp import ProductMDP
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats, Ints
from tdlab.support.resource_limits import usable_cores

ENTRIES_PER_BATCH = 1_000_000
PAIRS_PER_BATCH = 100_000
"""So many action probabilities stay in the cache while they are made."""
MIN_BATCHED = 100
"""Fewer policies do not repay a plan."""

Policies = Callable[[Ints], Floats]
"""Makes the (policies, rows, actions) probabilities of those asked for, so that few need exist at a time."""


def start_values(
    model: Model, rows: Rows, probabilities: Floats, horizon: int | None = None, gamma: float | None = None
) -> Floats:
    """The value of each of (policies, rows, actions). `gamma` replaces the model's."""
    return _score_stack(model, rows, probabilities, "value", horizon, gamma)


def start_returns(model: Model, rows: Rows, probabilities: Floats, horizon: int | None = None) -> Floats:
    """The expected plain sum of rewards of each policy."""
    return _score_stack(model, rows, probabilities, "return", horizon)


def rewards_per_step(model: Model, rows: Rows, probabilities: Floats, horizon: int | None = None) -> Floats:
    """The long-run reward per step of each policy, starting afresh after an ending or `horizon` steps."""
    return _score_stack(model, rows, probabilities, "reward_per_step", horizon)


def ending_chances(model: Model, rows: Rows, probabilities: Floats, horizon: int | None = None) -> Floats:
    """The probability that each policy's episode ends. Without a horizon, a sure end gives exactly 1."""
    return _score_stack(model, rows, probabilities, "ending_chance", horizon)


def expected_steps(model: Model, rows: Rows, probabilities: Floats, horizon: int | None = None) -> Floats:
    """The mean length of each policy's episodes: inf if they may never end."""
    return _score_stack(model, rows, probabilities, "expected_steps", horizon)


def _score_stack(
    model: Model, rows: Rows, stack: Floats, measure: str, horizon: int | None, gamma: float | None = None
) -> Floats:
    product, translate = match_stack(model, rows)
    stack, gamma = np.asarray(stack), model.gamma if gamma is None else gamma
    return score_policies(
        product, lambda chosen: translate(stack[chosen]), len(stack), measure, gamma, horizon, usable_cores()
    )


def score_policies(
    product: ProductMDP,
    policies: Policies,
    count: int,
    measure: str,
    gamma: float,
    horizon: int | None,
    threads: int,
) -> Floats:
    """A measure of `count` policies on the product's own rows, which are taken on trust."""
    gamma = gamma if measure == "value" else 1.0
    found = np.full(count, np.nan)

    def fill(score: Callable[[Floats], Floats], size: int) -> None:
        def work(chosen: Ints) -> None:
            found[chosen] = score(policies(chosen))

        left = np.flatnonzero(np.isnan(found))
        _for_each(work, [left[first : first + size] for first in range(0, len(left), size)], threads)

    suits = measure in ("value", "return", "ending_chance") and horizon is None and count >= MIN_BATCHED
    if suits and (plan := plan_for(product, gamma)):
        size = max(PAIRS_PER_BATCH // product.rows.legal.size, MIN_BATCHED)
        fill(lambda stack: _batched(product, plan, stack, measure), size)
    order = product.quick_order if count > 1 else None
    size = 1 if order is None else max(1, ENTRIES_PER_BATCH // product.size)
    fill(lambda stack: _score(InducedChain(product, stack, horizon, order), measure, gamma), size)
    return found


def _batched(product: ProductMDP, plan: EliminationPlan, stack: Floats, measure: str) -> Floats:
    """NaN where only the gains of the closed classes can tell."""
    ends, trapped, reward = absorption(plan, stack)
    if measure == "ending_chance":
        return np.where(trapped > 0, np.minimum(ends, 1), 1.0)
    endless = -np.inf if product.mdp.going_on_costs else np.nan
    return np.where(trapped > 0, endless, np.where(np.isfinite(reward), reward, np.nan))


def _score(chain: InducedChain, measure: str, gamma: float) -> Floats:
    scores: Floats = chain.value(gamma) if measure in ("value", "return") else getattr(chain, measure)()
    return scores


def _for_each(work: Callable[[Ints], None], parts: list[Ints], threads: int) -> None:
    if threads == 1 or len(parts) < 2:
        for part in parts:
            work(part)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        list(pool.map(work, parts))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
