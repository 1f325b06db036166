import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from tdlab.agents.exploration import epsilon_greedy
from tdlab.errors import InputError
from tdlab.exact import judging
from tdlab.exact.bellman import distance, optimality_operator
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.solving import solve
from tdlab.formats.loading import load
from tests.exact.small_models import (
    at_start,
    corridor,
    from_rows,
    limit,
    random_mdp,
    tangle,
    true_optimum,
    uniform,
)


@pytest.mark.parametrize(
    ("problem", "gamma", "epsilon", "value"),
    [
        ("cliff-walking", 1, 0, "-13.00000000"),
        ("cliff-walking", 1, 0.01, "-15.44081066"),
        ("cliff-walking", 1, 0.1, "-20.70767740"),
        ("cliff-walking", 1, 0.3, "-38.89688997"),
        ("windy-gridworld", 1, 0, "-15.00000000"),
        ("windy-gridworld", 1, 0.1, "-17.04832281"),
        ("CliffWalkingSlippery-v1", 1, 0, "-64.70917591"),
        ("CliffWalkingSlippery-v1", 1, 0.1, "-108.50497123"),
        ("FrozenLake-v1", 0.99, 0, "0.54202593"),
        ("FrozenLake-v1", 0.99, 0.1, "0.30869142"),
        ("FrozenLake-v1", 1, 0, "0.823529"),
        ("Taxi-v4", 0.99, 0, "6.327464315"),
        ("Taxi-v4", 0.99, 0.1, "1.01797204"),
    ],
)
def test_known_optima(problem, gamma, epsilon, value):
    model = load(problem, gamma)
    solution = solve(model, epsilon)
    assert f"{solution.value:.{len(value.split('.')[1])}f}" == value
    assert solution.error_bound < 1e-9
    assert evaluate(model, solution.policy).value == pytest.approx(solution.value, abs=1e-9)


def test_known_tables():
    tiny = load("tiny")
    assert solve(tiny).q[:3] == pytest.approx(np.array([[1.458, 1.8], [1, 1.62], [1.62, 2]]), abs=1e-12)
    best = np.array([[1.37182112, 1.77075577], [1, 1.5667521], [1.5667521, 2]])
    assert solve(tiny, 0.15).q[:3] == pytest.approx(best, abs=5e-9)
    start = [-17.95092064, -120.7076774, -21.7076774, -21.7076774]
    assert solve(load("cliff-walking"), 0.1).q[36] == pytest.approx(start, abs=5e-9)


@pytest.mark.parametrize(
    ("epsilon", "steps", "on_optimum"),
    [(0.01, 15, -16.10516484), (0.1, 15, -50.80004767), (0.3, 17, -207.89948595)],
)
def test_exploring_on_the_cliff(epsilon, steps, on_optimum):
    cliff = load("cliff-walking")
    assert evaluate(cliff, solve(cliff, epsilon).greedy_policy).expected_steps == pytest.approx(steps)
    assert evaluate(cliff, epsilon_greedy(solve(cliff).q, epsilon)).value == pytest.approx(
        on_optimum, abs=5e-9
    )


@pytest.mark.parametrize(
    ("gamma", "epsilon", "models"),
    [(1, 0, 120), (1, 0.25, 40), (0.9, 0, 10), (0.999999, 0.25, 10), (0, 0, 5)],
)
def test_against_every_policy(gamma, epsilon, models):
    for seed in range(models):
        model = random_mdp(seed, gamma)
        solution, fractions = solve(model, epsilon), true_optimum(model, epsilon)
        truth = limit(fractions)
        assert solution.v == pytest.approx(truth, rel=1e-9, abs=1e-9), seed
        assert solution.v == pytest.approx(truth, rel=0, abs=solution.error_bound + 1e-20), seed
        assert solution.value == pytest.approx(at_start(model, fractions), rel=1e-9, abs=1e-9), seed
        assert evaluate(model, solution.policy).v == pytest.approx(truth, rel=1e-8, abs=1e-9), seed
        assert np.array_equal(np.isnan(solution.q), ~model.legal)


@pytest.mark.parametrize("gamma", [0.5, 1])
def test_ties_go_to_the_soonest_end_and_are_then_split_evenly(gamma):
    rows = [(0, 0, 1, 1, 0.1), (0, 1, 1, None, 0.3), (0, 2, 1, None, 0.29), (0, 3, 1, None, 0.1 + 0.2)]
    best = solve(from_rows([*rows, (1, 0, 1, None, 0.2 / gamma)], gamma))
    assert best.policy.probabilities[0].tolist() == [0, 0.5, 0, 0.5]
    assert best.actions[0] in (1, 3)


@pytest.mark.parametrize("epsilon", [0, 0.25])
def test_no_best_policy_ends_sooner(epsilon):
    for seed in range(2, 100, 5):
        model = random_mdp(seed, 1)
        model = replace(model, outcomes=model.outcomes._replace(reward=model.outcomes.terminated * 1.0))
        best = solve(model, epsilon)
        choices = list(itertools.product(*map(np.flatnonzero, model.legal)))
        stack = (1 - epsilon) * np.eye(2)[choices] + epsilon * uniform(model)
        optimal = judging.start_values(model, best.policy.rows, stack) > best.value - 1e-12
        steps = judging.expected_steps(model, best.policy.rows, stack)
        assert evaluate(model, best.policy).expected_steps == pytest.approx(steps[optimal].min())
        assert steps[choices.index(tuple(best.actions))] == pytest.approx(steps[optimal].min())


def test_the_lake_is_crossed_in_time():
    lake = load("FrozenLake-v1", 1)
    for policy in solve(lake).policy, solve(lake).actions:
        assert evaluate(lake, policy, 100).value == pytest.approx(0.740, abs=5e-4)


def test_a_free_loop_beats_a_costly_exit():
    solution = solve(from_rows([(0, 0, 1, None, -1), (0, 1, 1, 1, 0), (1, 0, 1, 0, 0)]))
    assert solution.value == 0
    assert solution.policy.probabilities[0].tolist() == [0, 1]


def test_a_free_loop_that_ties_with_a_prize_does_not_trap_the_policy():
    model = from_rows([(0, 0, 1, 0, 0), (0, 1, 1, None, 1)])
    solution = solve(model)
    assert solution.q.tolist() == [[1, 1]]
    assert evaluate(model, solution.policy).value == evaluate(model, solution.actions).value == 1


def test_a_swinging_loop_is_worth_the_mean_of_its_partial_sums():
    # Going round earns 1, 0, 1, 0, ..., so 1/2, though each step of it only ties with leaving.
    assert solve(from_rows([(0, 0, 1, None, 0), (0, 1, 1, 1, 1), (1, 0, 1, 0, -1)])).value == pytest.approx(
        0.5
    )


def test_infinite_optima():
    rows = [
        (0, 0, 1, None, -5),
        (0, 1, 0.999, None, 9),
        (0, 1, 0.001, 1, 0),
        (1, 0, 1, 1, -1),
        (2, 0, 1, 2, 1),
    ]
    solution = solve(from_rows(rows))
    assert solution.v.tolist() == [-5, -np.inf, np.inf]
    assert solution.q[0].tolist() == [-5, -np.inf]
    assert solution.notes == ()
    assert "-inf" in solve(from_rows(rows), epsilon=0.1).notes[0]
    assert "infinite" in solve(from_rows(rows, start=2)).notes[0]


def test_the_gain_of_access_control():
    rows = []
    for free, priority, accept, ahead in itertools.product(range(11), range(4), range(2), range(4)):
        left = free - (accept and free > 0)
        for freed in range(11 - left):
            probability = binom.pmf(freed, 10 - left, 0.06) / 4
            pay = (free - left) * 2**priority
            rows.append((4 * free + priority, accept, probability, 4 * (left + freed) + ahead, pay))
    model = from_rows(rows)
    for epsilon, gain in (0, 2.74764195), (0.1, 2.64689437):
        best = solve(model, epsilon)
        assert best.relative
        assert best.reward_per_step == pytest.approx(gain, abs=5e-9)
        assert evaluate(model, best.policy).reward_per_step == pytest.approx(gain, abs=5e-9)
        assert best.q - optimality_operator(model, best.q, epsilon) == pytest.approx(-gain, abs=5e-9)
        assert best.policy.v == pytest.approx(best.bias)
    assert solve(replace(model, gamma=0.5)).reward_per_step == pytest.approx(2.74764195, abs=5e-9)


def test_a_lower_gain_is_never_made_up_for():
    best = solve(from_rows([(0, 0, 1, 1, 1e6), (0, 1, 1, 2, 0), (1, 0, 1, 1, 1), (2, 0, 1, 2, 2)]))
    assert (best.reward_per_step, best.actions[0], best.q[0].tolist()) == (2, 1, [-np.inf, -2])
    assert "optimum 2 a step" in repr(best)


def test_the_best_rate_over_episodes_need_not_be_the_best_episode():
    best = solve(from_rows([(0, 0, 1, None, 2), (0, 1, 1, 1, 0), (1, 0, 1, None, 3)]))
    assert (best.value, best.reward_per_step, best.relative) == (3, 2, False)


def test_the_smallest_models():
    assert solve(from_rows([(0, 0, 1, 0, 1)], gamma=0.75)).value == pytest.approx(4)
    assert solve(from_rows([(0, 0, 1, None, 3)])).value == 3
    terminal_start = from_rows([(1, 0, 1, None, 3)], start=0)
    assert solve(terminal_start).value == evaluate(terminal_start, [0, 0]).value == 0


def test_a_time_limit_is_noted():
    assert solve(load("Taxi-v4")).notes == ("The exact best ignores the time limit of 200 steps.",)


@pytest.mark.parametrize("epsilon", [0, 0.2])
@pytest.mark.parametrize(
    "make",
    [
        lambda: tangle(3_000, 0.99),
        lambda: tangle(3_000, 0.999999),
        lambda: tangle(3_000, 1, ending=0.01, mean_reward=-5),
        lambda: tangle(3_000, 0.99, outcomes=1),
        lambda: tangle(60, 0.95, actions=50, outcomes=100),
        lambda: corridor(5_000, 0.999999, 0.6),
        lambda: load("cliff-walking", 0.99, height=60, width=60, slip=0.2),
        lambda: load("cliff-walking", 1, height=60, width=60, slip=0.2),
    ],
)
def test_larger_models_reach_the_fixed_point(make, epsilon):
    model = make()
    solution = solve(model, epsilon)
    scale = np.abs(solution.v).max()
    assert distance(optimality_operator(model, solution.q, epsilon), solution.q) < 1e-11 * scale
    assert solution.error_bound < 1e-7 * scale
    assert evaluate(model, solution.policy).v == pytest.approx(solution.v, abs=1e-8 * scale)


def test_a_long_way_that_pays_only_as_a_whole():
    model = corridor(20_000, 1, 0.9, reward=-1e-6)
    table = model.outcomes
    gives_up = table.pair % 2 == 1
    prize = table.reward + (table.terminated & ~gives_up)
    model = replace(model, outcomes=table._replace(reward=prize, terminated=table.terminated | gives_up))
    assert solve(model).value == pytest.approx(1 - 1e-6 * 20_000 / 0.8, abs=1e-6)


@pytest.mark.parametrize("make", [lambda: tangle(3_000, 0.99), lambda: load("cliff-walking", 0.99, slip=0.3)])
def test_a_tolerance_is_met(make):
    model = make()
    rough = solve(model, tolerance=1e-3)
    assert 0 < distance(rough.v, solve(model).v) <= rough.error_bound <= 1e-3


def test_bad_input():
    with pytest.raises(InputError, match="epsilon is 2"):
        solve(load("tiny"), 2)
    with pytest.raises(InputError, match="hidden state"):
        solve(load("tiger"))


def test_faint_endless_losses_do_not_hold_back_the_finite_states():
    model = random_mdp(159, 1, states=2_500)
    table, height = model.outcomes, np.random.default_rng(159).normal(size=2_500)
    climb = height[table.next_state] * ~table.terminated - height[table.pair // 2]
    model = replace(model, outcomes=table._replace(reward=climb - np.abs(table.reward)))
    solution = solve(model, 0.1)
    assert solution.error_bound < 1e-8
    assert evaluate(model, solution.policy).v == pytest.approx(solution.v, abs=1e-8)
