"""`solve`, `evaluate` and their bounds against exact fractions, on models made to lose digits.

TDLAB_CASES=5000 runs that many models, in place of a few.
"""

import itertools
import os
from fractions import Fraction

import numpy as np
import pytest

from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.mdp import high_precision
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.solving import solve
from tdlab.formats.loading import load
from tests.exact.small_models import DELTA, from_rows, limit, true_values, uniform

CASES = int(os.environ.get("TDLAB_CASES", "120"))
GAMMAS = 0, 0.5, 0.99, 0.999999, 1 - 2**-30, 1 - 2**-45, 1, 1, 1, 1, 1, 1


def extreme_mdp(seed):
    """Rewards from 1e-9 to 1e12, probabilities down to 2⁻³⁰, and many ties and loops that cancel."""
    random = np.random.default_rng(seed)
    n_states, n_actions = [(2, 2), (2, 3), (3, 2), (3, 2), (4, 2)][random.integers(5)]
    sizes = [[1, 2], [1, 1e12], [1e-9, 1, 1e12], [0.1, 0.2, 0.3], 10.0 ** random.uniform(-9, 12, 4)]
    signs = [[-1, 0, 1], [-1, 1], [-1, 0], [0, 0, 1], [-1, -1, -1, 0, 1]]
    sizes, signs = sizes[random.integers(5)], signs[random.integers(5)]
    ending, rows = random.choice([0, 0.15, 0.4]), []
    for state, action in itertools.product(range(n_states), range(n_actions)):
        if action and random.random() < 0.1:
            continue
        rare = random.choice([2**-30, 2**-24, 2**-20, 2**-10, 1e-7, 0.25])
        splits = [1], [1 - rare, rare], [1 - rare, rare], [0.5, 0.5 - rare, rare], [0.25, 0.5, 0.25]
        for probability in splits[random.integers(5)]:
            target = None if random.random() < ending else int(random.integers(n_states))
            rows.append((state, action, probability, target, random.choice(signs) * random.choice(sizes)))
    if random.random() < 0.25:  # shaped by a potential, so that loops which paid nothing now cancel
        height = dict(enumerate(random.choice(sizes, n_states)))
        rows = [(*row[:4], row[4] + height.get(row[3], 0) - height[row[0]]) for row in rows]
    start = np.eye(n_states)[random.integers(2, size=2)].mean(axis=0)
    return from_rows(rows, random.choice(GAMMAS), start), random.choice([0, 0, 0, 0.125])


def with_start(model, v):
    return np.append(v, sum(Fraction(p) * value for p, value in zip(model.start, v, strict=True)))


def assert_within_bound(answer, truth):
    if answer.error_bound == np.inf:
        assert "no error bound" in answer.notes[-1]
        return
    for found, exact, rounded in zip(
        [*answer.v, answer.value][-len(truth) :], truth, limit(truth), strict=True
    ):
        if np.isinf(found) or np.isinf(rounded):
            assert found == rounded
        else:
            assert abs(Fraction(found) - exact) <= Fraction(answer.error_bound) + Fraction(1, 10**60)


def within_horizon(model, policy, horizon, v=None):
    table, v = model.outcomes, np.zeros(model.n_states, object) if v is None else v
    exact = np.frompyfunc(Fraction, 1, 1)
    weights = exact(policy.ravel()[table.pair]) * exact(table.probability)
    for _ in range(horizon):
        returns = exact(table.reward) + Fraction(model.gamma) * v[table.next_state] * ~table.terminated
        v = np.zeros(model.n_states, object)
        np.add.at(v, table.pair // model.n_actions, weights * returns)
    return v


def check(seed, monkeypatch):
    """Gives whether floats alone, and then high precision, left `solve` with no bound."""
    model, epsilon = extreme_mdp(seed)
    choices = list(itertools.product(*map(np.flatnonzero, model.legal)))
    policies = (1 - epsilon) * np.eye(model.n_actions)[choices] + epsilon * uniform(model)
    values = [with_start(model, true_values(model, policy)) for policy in policies]
    best, unbounded = np.max(values, axis=0), []
    for most_states in 0, high_precision.MAX_STATES:  # a large model has only floats
        with monkeypatch.context() as patch:
            patch.setattr(high_precision, "MAX_STATES", most_states)
            solution, one = solve(model, epsilon), seed % len(policies)
            assert_within_bound(solution, best)
            assert_within_bound(evaluate(model, policies[one]), values[one])
            if solution.relative:
                assert abs(solution.reward_per_step - float(best[-1] * DELTA)) <= solution.error_bound
            unbounded.append(solution.error_bound == np.inf)
    cut = with_start(model, within_horizon(model, policies[one], 5))
    assert_within_bound(evaluate(model, policies[one], 5), cut)

    if solution.error_bound < np.inf:
        finite = np.isfinite(limit(best))
        scale = np.abs(limit(best)[finite]).max(initial=1e-15)
        assert solution.error_bound <= 1e-8 * max(scale, solution.relative and abs(solution.reward_per_step))
        alone = values[choices.index(tuple(solution.actions))]
        for earned in alone, with_start(model, true_values(model, solution.policy.probabilities)):
            assert limit(earned) == pytest.approx(limit(best), rel=0, abs=1e-8 * scale)
            gains = (np.array([earned, best])[:, ~finite] * DELTA).astype(float)
            assert gains[0] == pytest.approx(gains[1], rel=1e-7, abs=0)
    return unbounded


def test_every_bound_holds(monkeypatch):
    failures, unbounded = {}, []
    for seed in range(CASES):
        try:
            unbounded.append(check(seed, monkeypatch))
        except AssertionError as error:
            failures[seed] = str(error)[:150]
    with_floats, in_the_end = np.mean(unbounded, axis=0)
    print(
        f"{len(failures)} of {CASES} fail; no bound for {with_floats:.2%} by floats, {in_the_end:.2%} at last"
    )
    assert failures == {}
    assert with_floats < 0.2
    assert in_the_end < 0.03


@pytest.mark.parametrize("memory", [(1, False), (2, True)])
def test_the_bound_holds_for_an_agent_that_sees_nothing(memory):
    for seed in range(CASES // 4):
        model, _ = extreme_mdp(seed)
        if model.legal.all():
            blind = load(model, observe=lambda state: "fog")
            rows = histories(blind, *memory).rows
            found = evaluate(blind, Policy(rows, rows.uniform))
            assert_within_bound(found, with_start(model, true_values(model, uniform(model)))[-1:])
            assert found.error_bound <= 1e-9 * abs(found.value) + 1e-15


@pytest.mark.parametrize("seed", [2081, 3050, 3326])
def test_policy_iteration_stops_where_rounding_leads_it_in_a_circle(seed, monkeypatch):
    check(seed, monkeypatch)


def test_a_rare_gain_beats_any_finite_value_in_a_model_of_any_size(monkeypatch):
    monkeypatch.setattr(high_precision, "MAX_STATES", 0)
    rare = 1e-7
    go, wait = [(1 - rare, 0, 1), (rare, 0, 0, True)], [(1 - rare, 0, 0), (rare, 0, 1)]
    assert solve(load({0: {"go": go, "wait": wait}}, gamma=1)).value == np.inf


def test_a_small_reward_between_two_that_cancel():
    model = from_rows([(0, 0, 0.25, 0, 1e12), (0, 0, 0.5, 0, 1e-3), (0, 0, 0.25, 0, -1e12)], 0.999)
    for answer in solve(model), evaluate(model, [0]):
        assert abs(answer.value - 0.5) <= answer.error_bound < 1e-12
    loop = from_rows([(0, 0, 1, 1, 1e12), (1, 0, 1, 2, 1e-9), (2, 0, 1, 0, -1e12)])
    assert solve(loop).reward_per_step == evaluate(loop, [0] * 3).reward_per_step == pytest.approx(1e-9 / 3)


def test_a_loop_that_cancels_only_as_written_is_taken_so_and_has_no_bound():
    model = from_rows([(0, 0, 1, 1, 0.1), (1, 0, 1, 2, 0.2), (2, 0, 1, 0, -0.3)])
    for answer in solve(model), evaluate(model, [0] * 3):
        assert (answer.value, answer.error_bound) == pytest.approx((0.4 / 3, np.inf))
        assert "no error bound" in answer.notes[-1]
