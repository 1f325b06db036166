"""Two measures of aliasing: observations whose states want different actions, and the λ-discrepancy."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, kron

from tdlab.exact.evaluation.align_policy import PolicyLike, match_policy
from tdlab.exact.evaluation.evaluate import OCCUPANCY_GAMMA
from tdlab.exact.evaluation.markov_reward_process import Chain
from tdlab.exact.evaluation.product_mdp import ProductMDP, product_mdp
from tdlab.exact.linalg.csr import Matrix, choice_matrix, from_parts
from tdlab.exact.linalg.rounding import TIED, largest
from tdlab.exact.linalg.solve_chain import System, Transitions
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.solving import Solution, solve
from tdlab.jit.clock import Clock
from tdlab.problems.build_model import build_model
from tdlab.problems.model import Model, Starts
from tdlab.support.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Conflict:
    """An observation with no action that is best in all the states behind it.

    The states are those in which an optimal agent that sees the state has this observation.
    """

    observation: Any
    """Its label, or None for a start at which nothing is seen yet."""
    cost: float | None
    """The value lost if this one observation had to have a single action, the state being seen elsewhere.

    It is 0 where the conflict can be steered round, and None if time ran out before it was worked out.
    """
    compromise: Any
    """The single action that loses least, or None along with the cost."""
    states: Ints
    """The states' numbers, the most visited first."""
    wanted: Ints
    """The number of a best action in each of those states: the compromise, where that is one."""


@dataclass(frozen=True)
class Discrepancy:
    """The largest gap between the action values at which TD(0) and TD(1) settle (Allen et al., 2024)."""

    size: float
    row: Any
    """The label of the observation or history where the gap is largest."""
    action: Any


def conflicts(model: Model, full_state: Solution, seconds: float = math.inf) -> list[Conflict]:
    """The observations whose states want different actions, the costliest first, where values are finite.

    A cost takes one solution for each action, so those that look worst are worked out first, for `seconds`.
    """
    seen, state, visits = _observed_states(model, full_state)
    if not np.isfinite(full_state.v[state]).all():
        return []
    q, tied = full_state.q[state], TIED * largest(full_state.v[state])
    regret = np.where(np.isnan(q), np.inf, full_state.v[state, None] - q)
    regret[regret <= tied] = 0
    indptr = np.flatnonzero(np.diff(seen, prepend=-1, append=-1))
    total_regret = np.add.reduceat(visits[:, None] * regret, indptr[:-1])
    least_regret, rows = total_regret.min(axis=1), histories(model).rows

    found, deadline = [], Clock.now() + seconds
    for group in np.argsort(-least_regret, kind="stable")[: np.count_nonzero(least_regret)]:
        members = indptr[group] + np.argsort(-visits[indptr[group] : indptr[group + 1]], kind="stable")
        observation, action = int(seen[indptr[group]]), int(total_regret[group].argmin())
        cost, compromise = None, None
        actions = np.flatnonzero(rows.legal[observation]).tolist()
        values = [solve(_forced(model, observation, one)).value for one in actions if Clock.now() < deadline]
        if len(values) == len(actions):
            action, lost = actions[np.argmax(values)], full_state.value - max(values)
            cost, compromise = lost if lost > tied else 0.0, model.actions[action]
        wanted = np.where(regret[members, action] == 0, action, regret[members].argmin(axis=1))
        found.append(Conflict(rows.labels[observation], cost, compromise, state[members], wanted))
    return sorted(found, key=lambda conflict: math.inf if conflict.cost is None else -conflict.cost)


def _forced(model: Model, observation: int, action: int) -> Model:
    """The MDP of an agent that sees the state, but must take `action` whenever it has `observation`.

    Each state has a twin that is entered with that observation and allows nothing else.
    """
    table, starts, n = model.outcomes, model.starts, model.n_states
    state, taken = np.divmod(table.pair, model.n_actions)
    twins = np.flatnonzero(taken == action)
    entry = np.append(np.arange(len(taken)), twins)
    start = starts.state + n * (starts.observation == observation)
    return build_model(
        name=model.name,
        gamma=model.gamma,
        states=range(2 * n),
        actions=model.actions,
        state=np.append(state, state[twins] + n),
        action=taken[entry],
        next_state=(table.next_state + n * (table.observation == observation))[entry],
        probability=table.probability[entry],
        reward=table.reward[entry],
        terminated=table.terminated[entry],
        start=Starts(starts.probability, start, start),
    )


def _observed_states(model: Model, full_state: Solution) -> tuple[Ints, Ints, Floats]:
    """Columns sorted by observation: observation, state, and the optimal agent's discounted visits."""
    table, starts = model.outcomes, model.starts
    product, gamma = product_mdp(full_state.model), model.gamma
    by_state = full_state.policy.probabilities
    visits = _visits(product, product.policy_transitions(product.choices(by_state[None])), gamma)
    taken = (visits[:, None] * by_state).ravel()
    flow = np.append(gamma * taken[table.pair] * table.probability * ~table.terminated, starts.probability)
    seen, state = np.append(table.observation, starts.observation), np.append(table.next_state, starts.state)
    pairs, which = np.unique((seen * model.n_states + state)[flow > 0], return_inverse=True)
    return *np.divmod(pairs, model.n_states), np.bincount(which, flow[flow > 0]).astype(np.float64)


def _visits(product: ProductMDP, transitions: Transitions, gamma: float) -> Floats:
    """The discounted visits to each node. A slight discount keeps them finite where play never ends."""
    if Chain(transitions, gamma).recurrent.any():
        gamma = OCCUPANCY_GAMMA
    return np.abs(System(transitions, gamma).solve(product.start, transposed=True))


def lambda_discrepancy(model: Model, policy: PolicyLike | None = None) -> Discrepancy | None:
    """max |Q₁ − Q₀| over the pairs that the policy takes, or None if their values are not all finite.

    Q₁ is the true value, averaged over the states behind a row by their discounted visits. Q₀ is the value
    in the MDP whose states are the rows, with rewards and transitions averaged likewise. The default policy
    is uniform.
    """
    product, probabilities = match_policy(model, histories(model).rows.uniform if policy is None else policy)
    gamma, (n_rows, n_actions) = model.gamma, probabilities.shape
    choices = product.choices(probabilities[None])
    transitions = product.policy_transitions(choices)
    behind = _choices_behind(product, _visits(product, transitions, gamma))
    visited = np.diff(behind.indptr) > 0
    moving = behind @ product.transitions
    rewards = np.asarray(behind @ product.mdp.rewards[product.state].ravel())
    of_nodes = Chain(transitions, gamma).values(product.expected(choices, product.mdp.rewards))

    observing = from_parts(
        product.observation_indptr, product.observation_row, product.observation_probability, n_rows
    )
    acting = choice_matrix(probabilities)
    ends = behind @ product.mdp.ends[product.state].ravel() + ~visited
    between_rows = Transitions((acting @ moving @ observing,), acting @ ends)
    of_rows = Chain(between_rows, gamma).values(acting @ rewards)

    taken = np.flatnonzero(visited & (probabilities.ravel() > 0))
    true, bootstrapped = (
        values.averaged(moving, rewards, gamma).total[taken]
        for values in (of_nodes, of_rows.averaged(observing))
    )
    if not (np.isfinite(true).all() and np.isfinite(bootstrapped).all()):
        return None
    gaps = np.abs(true - bootstrapped)
    gaps[gaps <= TIED * largest(true)] = 0
    row, action = divmod(int(taken[gaps.argmax()]), n_actions)
    return Discrepancy(float(gaps.max()), product.rows.labels[row], product.rows.actions[action])


def _choices_behind(product: ProductMDP, visits: Floats) -> Matrix:
    """(rows · actions, product states · actions): each product state's share of the visits to a row."""
    n_rows, n_actions = product.rows.legal.shape
    edge_visits = product.edge_visits(visits)
    met = np.flatnonzero(edge_visits)
    row, target = product.observation_row[met], product.observation_target[met]
    shares = edge_visits[met] / np.bincount(row, edge_visits[met])[row]
    by_row = csr_array((shares, (row, target)), shape=(n_rows, len(product.state)))
    return csr_array(kron(by_row, eye_array(n_actions), format="csr"))
