"""The Bellman operators, to apply by hand. Tables are by state, and NaN marks an illegal pair.

With r the expected reward and P the probability of going on to each state (an ending counts as 0):

    lookahead     Q(s, a) = r(s, a) + γ Σ P(s′|s, a) V(s′)
    expectation   (Tπ Q)  = lookahead of V(s) = Σ π(a|s) Q(s, a)
    optimality    (T* Q)  = lookahead of V(s) = (1 − ε) max Q(s, ·) + ε mean Q(s, ·)

Both operators bring any two tables closer by a factor of γ at least, so for γ < 1 each has one fixed point.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tdlab.agents.exploration import epsilon_greedy
from tdlab.errors import InputError, check_number
from tdlab.exact.evaluation.align_policy import PolicyLike, match_policy
from tdlab.exact.mdp.matrices import mdp_matrices
from tdlab.problems.model import Model
from tdlab.support.arrays import Floats


def lookahead(model: Model, v: ArrayLike) -> Floats:
    """(states, actions): the expected reward of one step, plus γ times `v` where it lands."""
    table = mdp_matrices(model)
    return table.legal_rewards + model.gamma * table.expect(_table("v", v, (model.n_states,)))


def expectation_operator(model: Model, q: ArrayLike, policy: PolicyLike) -> Floats:
    """Tπ Q: the mean of SARSA's target when A′ follows `policy`. Its fixed point is that policy's Q."""
    product, probabilities = match_policy(model.fully_observed(), policy)
    if not product.plain:
        raise InputError("the policy has memory; give one that goes by the state, or use evaluate.")
    return lookahead(model, _mean(_action_values(model, q), probabilities))


def optimality_operator(model: Model, q: ArrayLike, epsilon: float = 0) -> Floats:
    """T* Q: the mean of Q-learning's target, or with `epsilon` that of SARSA's while ε-greedy on `q`."""
    table = _action_values(model, q)
    return lookahead(model, _mean(table, epsilon_greedy(table, check_number("epsilon", epsilon, 0, 1))))


def expected_td_error(model: Model, q: ArrayLike, policy: PolicyLike | None = None) -> Floats:
    """The mean of δ, by which updates drift: SARSA's under `policy`, or Q-learning's without one."""
    target = optimality_operator(model, q) if policy is None else expectation_operator(model, q, policy)
    return target - _action_values(model, q)


def distance(one: ArrayLike, other: ArrayLike) -> float:
    """The largest difference between two tables, over the legal pairs."""
    return float(np.nanmax(np.abs(np.subtract(one, other, dtype=np.float64))))


def contraction(operator: Callable[[Floats], Floats], one: Floats, other: Floats) -> float:
    """The distance between two tables after `operator`, over that before. For those above it is at most γ."""
    before = distance(one, other)
    if before == 0:
        raise InputError("the two tables are equal; give two that differ.")
    return distance(operator(one), operator(other)) / before


def _mean(q: Floats, probabilities: Floats) -> Floats:
    v: Floats = (probabilities * np.where(probabilities > 0, q, 0)).sum(axis=1)
    return v


def _action_values(model: Model, q: ArrayLike) -> Floats:
    table = _table("q", q, model.legal.shape)
    missing = np.isnan(table) & model.legal
    if missing.any():
        raise InputError(f"q is NaN for {model.describe_pair(int(missing.argmax()))}; give a number.")
    return np.where(model.legal, table, np.nan)


def _table(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """One number stands for a whole table."""
    table = np.asarray(values, np.float64)
    if table.shape not in ((), shape):
        raise InputError(f"{name} has shape {table.shape}; give one number, or a table of shape {shape}.")
    return np.broadcast_to(table, shape)
