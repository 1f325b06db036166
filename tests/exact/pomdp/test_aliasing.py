from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdlab.exact.pomdp.aliasing import conflicts, lambda_discrepancy
from tdlab.exact.pomdp.policy_search import best_deterministic
from tdlab.exact.solving import solve
from tdlab.problems.builtin.mdps import cliff_walking
from tdlab.problems.builtin.pomdps import four_by_three, shuttle, sutton_maze, t_maze, tiger
from tdlab.problems.grids.text_maps import from_map
from tdlab.problems.observation_models import observe
from tests.exact.random_pomdps import random_pomdp


def conflicts_of(model):
    return conflicts(model, solve(model.fully_observed()))


def naive_discrepancy(model, policy):
    """The fixed points of TD(0) and TD(1) in dense matrices, with (state, last observation) as the state."""
    n_seen, n_actions, table = model.n_observations + 1, model.n_actions, model.outcomes
    n = model.n_states * n_seen
    seen, policy = np.arange(n) % n_seen, np.resize(policy, (n_seen, n_actions))
    moves, start = np.zeros((model.n_states * n_actions, n)), np.zeros(n)
    np.add.at(
        moves,
        (table.pair, table.next_state * n_seen + table.observation),
        table.probability * ~table.terminated,
    )
    np.add.at(start, model.starts.state * n_seen + model.starts.observation, model.starts.probability)
    moves = moves.reshape(-1, n_actions, n).repeat(n_seen, axis=0)
    rewards = (
        np.bincount(table.pair, table.probability * table.reward)
        .reshape(-1, n_actions)
        .repeat(n_seen, axis=0)
    )
    visits = np.linalg.solve(np.eye(n) - model.gamma * np.einsum("sa,sat->ts", policy[seen], moves), start)
    behind = (seen == np.arange(n_seen)[:, None]) * np.where(visits > 1e-13, visits, 0)
    behind /= np.maximum(behind.sum(axis=1, keepdims=True), 1e-300)

    def q(lam):
        step = np.einsum("sat,tb,tx->saxb", moves, policy[seen], lam * np.eye(n) + (1 - lam) * behind[seen])
        values = np.linalg.solve(
            np.eye(n * n_actions) - model.gamma * step.reshape(n * n_actions, -1), rewards.ravel()
        )
        return behind @ values.reshape(n, n_actions)

    return np.abs(q(1) - q(0)).max()


@pytest.mark.parametrize(
    ("problem", "size"), [(t_maze, 0.635598), (four_by_three, 0.258391), (shuttle, 2.724894)]
)
def test_known_discrepancies(problem, size):
    assert lambda_discrepancy(problem()).size == pytest.approx(size, abs=1e-6)


@given(st.integers(0, 10_000))
def test_the_discrepancy_agrees_with_dense_algebra(seed):
    model = random_pomdp(seed)
    policy = np.random.default_rng(seed).dirichlet([1, 1], size=3 + (seed % 2 == 0))
    assert lambda_discrepancy(model, policy).size == pytest.approx(naive_discrepancy(model, policy), abs=1e-8)


@pytest.mark.parametrize(
    "model", [cliff_walking(), shuttle().fully_observed(), observe(cliff_walking(), str)]
)
def test_there_is_no_discrepancy_where_the_state_is_seen(model):
    assert lambda_discrepancy(model).size == 0


def test_a_policy_with_enough_memory_has_no_discrepancy():
    model = t_maze(2)
    assert lambda_discrepancy(model, best_deterministic(model, memory=4).policy).size == 0


def test_infinite_values_have_no_discrepancy():
    assert lambda_discrepancy(replace(tiger(), gamma=1.0)) is None
    assert lambda_discrepancy(sutton_maze(), lambda seen: "up") is None


def test_only_the_junction_of_the_t_maze_is_in_conflict():
    model = t_maze()
    (conflict,) = conflicts_of(model)
    assert conflict.observation == "junction"
    assert conflict.cost == pytest.approx(
        0.5 * 0.9**6 * 4
    )  # half the time, it waits at the junction for ever
    wants = {
        model.states[state]: model.actions[action]
        for state, action in zip(conflict.states, conflict.wanted, strict=True)
    }
    assert wants == {"junction, goal north": "north", "junction, goal south": "south"}


def test_the_first_step_at_the_doors_costs_a_listen():
    found = conflicts_of(tiger())
    assert {conflict.compromise for conflict in found} == {"listen"}
    assert (found[-1].observation, found[-1].cost) == (None, pytest.approx(11))


def test_a_conflict_that_can_be_steered_round_costs_nothing():
    room = from_map("S.\n.G")
    (conflict,) = conflicts_of(observe(room, ["start", "side", "side", "goal"]))
    assert (conflict.observation, conflict.cost) == ("side", 0)


def test_conflicts_are_still_listed_when_there_is_no_time_to_cost_them():
    found = conflicts(tiger(), solve(tiger().fully_observed()), seconds=0)
    assert [(conflict.cost, conflict.compromise) for conflict in found] == [(None, None)] * 3


@given(st.integers(0, 10_000))
def test_without_a_conflict_a_memoryless_policy_is_optimal(seed):
    model = random_pomdp(seed, states=3, observations=8)
    gap = solve(model.fully_observed()).value - best_deterministic(model).value
    assert conflicts_of(model) or gap < 1e-8


@given(st.integers(0, 10_000))
def test_no_conflict_costs_more_than_all_the_aliasing(seed):
    model = random_pomdp(seed)
    gap = solve(model.fully_observed()).value - best_deterministic(model).value
    costs = [conflict.cost for conflict in conflicts_of(model)]
    assert costs == sorted(costs, reverse=True)
    assert all(0 <= cost <= gap + 1e-8 for cost in costs)
