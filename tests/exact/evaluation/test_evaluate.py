from dataclasses import replace

import numpy as np
import pytest

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.solving import solve
from tdlab.formats.loading import load
from tdlab.formats.pomdp import read_pomdp
from tests.exact.random_pomdps import random_pomdp
from tests.exact.small_models import (
    at_start,
    corridor,
    dense_chain,
    from_rows,
    limit,
    random_mdp,
    tangle,
    true_values,
    uniform,
)


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_against_exact_fractions(gamma):
    for seed in range(60):
        model = random_mdp(seed, gamma, states=5)
        policy = uniform(model) if seed % 3 else np.eye(2)[model.legal.argmax(axis=1)]
        evaluation, fractions = evaluate(model, policy), true_values(model, policy)
        assert evaluation.error_bound < 1e-9
        assert evaluation.v == pytest.approx(limit(fractions), rel=0, abs=evaluation.error_bound + 1e-20), (
            seed
        )
        assert evaluation.value == pytest.approx(at_start(model, fractions), abs=1e-11), seed


@pytest.mark.parametrize(
    ("rows", "value", "per_step"),
    [
        ([(0, 0, 1, 0, -2)], -np.inf, -2),
        ([(0, 0, 1, 1, 5), (1, 0, 1, 1, 0)], 5, 0),
        ([(0, 0, 1, 1, 3), (1, 0, 1, 0, -1)], np.inf, 1),
        ([(0, 0, 1, 1, 1), (1, 0, 1, 0, -1)], 0.5, 0),
        ([(0, 0, 0.3, 0, 0.7), (0, 0, 0.1, 0, -0.3), (0, 0, 0.6, 0, -0.3)], 0, 0),
        ([(0, 0, 0.5, 1, 0), (0, 0, 0.5, 2, 0), (1, 0, 1, 1, 1), (2, 0, 1, 2, -2)], -np.inf, -0.5),
        ([(0, 0, 0.5, 1, 4), (0, 0, 0.5, 2, 4), (1, 0, 1, 1, 1), (2, 0, 1, 2, -1)], 4, 0),
    ],
)
def test_policies_that_never_end(rows, value, per_step):
    model = from_rows(rows)
    evaluation = evaluate(model, uniform(model))
    assert (evaluation.value, evaluation.reward_per_step) == pytest.approx((value, per_step))
    assert (evaluation.ending_chance, evaluation.expected_steps) == (0, np.inf)


def test_a_policy_that_may_end():
    model = from_rows([(0, 0, 0.75, None, 8), (0, 0, 0.25, 1, 0), (1, 0, 1, 1, -1)], gamma=0.5)
    whole, cut = evaluate(model, [0, 0]), evaluate(model, [0, 0], horizon=5)
    assert (whole.value, whole.expected_return, whole.reward_per_step) == pytest.approx((5.75, -np.inf, -1))
    assert (whole.ending_chance, whole.expected_steps) == (0.75, np.inf)
    assert (cut.expected_return, cut.expected_steps, cut.reward_per_step) == pytest.approx((5, 2, 2.5))


def test_a_risk_too_small_to_compute_is_still_infinite():
    rows = [(state, 0, 0.1, state + 1, 0) for state in range(400)] + [(400, 0, 1, 400, -1)]
    model = from_rows(rows + [(state, 0, 0.9, None, 0) for state in range(400)])
    assert evaluate(model, uniform(model)).value == -np.inf


def test_an_astronomical_wait_keeps_its_digits():
    evaluation = evaluate(corridor(150, forward=0.25), np.zeros(150))
    steps = sum(2 * (3 ** (state + 1) - 1) for state in range(150))
    assert abs(evaluation.value + steps) <= evaluation.error_bound < 1e-10 * steps


def test_a_long_corridor():
    n = 30_000
    evaluation = evaluate(corridor(n), np.zeros(n))
    assert abs(evaluation.value + n * (n + 1)) <= evaluation.error_bound < 1e-9 * n * n


def test_the_gain_of_a_queue_whose_far_end_is_never_seen():
    model = corridor(3_000, forward=0.25)
    table = model.outcomes
    lengths = (table.pair // 2).astype(float)
    queue = table._replace(reward=lengths, terminated=table.pair < 0)
    assert evaluate(replace(model, outcomes=queue), np.zeros(3_000)).reward_per_step == pytest.approx(0.5)


@pytest.mark.parametrize("horizon", [0, 1, 2, 7, 100, 3_000])
@pytest.mark.parametrize(
    "make",
    [
        lambda: load("cliff-walking"),
        lambda: load("FrozenLake-v1"),
        lambda: tangle(400, 1),
        lambda: tangle(400, 0.9, ending=0.01),
        lambda: tangle(50, 1, actions=1, outcomes=1),
    ],
)
def test_within_a_horizon(make, horizon):
    model = make()
    matrix, rewards = dense_chain(model, uniform(model))
    v = np.zeros(model.n_states)
    for _ in range(horizon):
        v = rewards + model.gamma * (matrix @ v)
    evaluation = evaluate(model, uniform(model), horizon)
    assert evaluation.v == pytest.approx(v, rel=0, abs=evaluation.error_bound)
    assert evaluation.v == pytest.approx(v, rel=1e-9, abs=1e-9)
    assert evaluation.q.mean(axis=1) == pytest.approx(v, rel=1e-9, abs=1e-9)


def test_a_huge_horizon_gives_the_whole_value():
    for model in load("cliff-walking"), load("Taxi-v4"):
        solution = solve(model, 0.1)
        evaluation = evaluate(model, solution.policy, 10**12)
        assert abs(evaluation.value - solution.value) <= evaluation.error_bound + solution.error_bound < 1e-6


def written_out(model, table, probabilities):
    """The chain on every (state, row) that can occur: the pairs, P, r and the start."""
    outcomes, nodes, links = model.outcomes, [], []

    def node(state, row, observation, action):
        key = state, table.successors[table.offsets[row] + table.rows.symbol(observation, action)]
        if key not in nodes:
            nodes.append(key)
        return nodes.index(key)

    starts = [
        (node(state, len(table.rows), seen, -1), probability)
        for probability, state, seen in zip(*model.starts, strict=True)
    ]
    for source, (state, row) in enumerate(nodes):
        for pair, probability, next_state, seen, reward, _, ends in zip(*outcomes, strict=True):
            if pair // model.n_actions == state:
                action = pair % model.n_actions
                target = None if ends else node(next_state, row, seen, action)
                links.append((source, target, probability * probabilities[row, action], reward))
    matrix, rewards, start = np.zeros((len(nodes), len(nodes))), np.zeros(len(nodes)), np.zeros(len(nodes))
    for source, target, probability, reward in links:
        rewards[source] += probability * reward
        if target is not None:
            matrix[source, target] += probability
    for target, probability in starts:
        start[target] += probability
    return np.array(nodes), matrix, rewards, start


@pytest.mark.parametrize(("memory", "remember_actions"), [(1, False), (2, False), (1, True), (4, True)])
@pytest.mark.parametrize("seed", range(4))
def test_hidden_state_and_memory(seed, memory, remember_actions):
    model = random_pomdp(seed) if seed else random_mdp(1, 0.9)
    table = histories(model, memory, remember_actions)
    weights = np.random.default_rng(seed).random(table.rows.legal.shape) * table.rows.legal
    policy = Policy(table.rows, weights / weights.sum(axis=1, keepdims=True))
    nodes, matrix, rewards, start = written_out(model, table, policy.probabilities)
    inverse = np.linalg.inv(np.eye(len(nodes)) - 0.9 * matrix)
    v, visits = inverse @ rewards, start @ inverse

    evaluation = evaluate(model, policy)
    assert evaluation.value == pytest.approx(start @ v)
    for column, found in enumerate([evaluation.state_values, evaluation.v]):
        group = nodes[:, column]
        assert found[group] == pytest.approx(
            np.bincount(group, visits * v)[group] / np.bincount(group, visits)[group]
        )
    seen = nodes[:, 1]
    assert np.nansum(evaluation.q * policy.probabilities, axis=1)[seen] == pytest.approx(evaluation.v[seen])
    going_on = start @ matrix @ matrix @ matrix
    assert evaluate(model, policy, 3).ending_chance == pytest.approx(1 - going_on.sum())


def test_the_best_memoryless_policy_of_four_by_three():
    model = load("four-by-three")
    chosen = {"left": "north", "right": "west", "neither": "east", "both": "north"}
    evaluation = evaluate(model, lambda seen: chosen.get(seen, "north"))
    assert (evaluation.value, evaluation.reward_per_step) == pytest.approx((0.416193, 0.019317), abs=5e-7)


def test_a_random_walk_in_hallway2(shared_pomdp):
    model = read_pomdp(shared_pomdp / "abaisero+gym-pomdps" / "hallway2.pomdp", terminal=[68, 69, 70, 71])
    for memory in 1, 3:
        rows = histories(model, memory).rows
        evaluation = evaluate(model, Policy(rows, rows.legal / 5), horizon=251)
        assert evaluation.ending_chance == pytest.approx(0.2197, abs=5e-5)
