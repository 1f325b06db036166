import itertools
import math

import numpy as np
import pandas as pd
import pytest

import tdlab
from tdlab.errors import InputError
from tests.exact.small_models import random_mdp, uniform
from tests.exact.test_bounds import assert_within_bound, extreme_mdp, with_start, within_horizon


def sell_a_seat(seats, price):
    sale = 0.9 * math.exp(-price / 120)
    yield sale, seats - 1, price, seats == 1
    yield 1 - sale, seats, 0, False


@pytest.fixture(scope="module")
def pricing():
    return tdlab.solve(tdlab.load(sell_a_seat, 1, start=20, actions=list(range(50, 301, 10))), horizon=100)


def test_the_price_falls_as_time_runs_out(pricing):
    assert pricing.value == pytest.approx(3447.88, abs=0.005)
    assert pricing.policy.act(20, steps_left=100) > pricing.policy.act(20, steps_left=1) == 120
    assert "within 100 steps" in repr(pricing)
    assert "within 100 steps" in str(pricing.report())


@pytest.mark.parametrize("name", ["plan.tdlab", "plan.csv", "plan.json"])
def test_a_plan_keeps_its_value_in_a_file(pricing, name, tmp_path):
    (pricing.policy.save if name.endswith("tdlab") else pricing.policy.export)(tmp_path / name)
    assert tdlab.evaluate(pricing.model, tmp_path / name).value == pytest.approx(pricing.value, rel=1e-12)


def test_the_action_column_and_acting_earn_the_value(pricing):
    table = pricing.policy.table()[["steps_left", "observation", "action"]]
    table.columns = ["Steps Left", "State", "Action"]
    assert tdlab.evaluate(pricing.model, table).value == pytest.approx(pricing.value, rel=1e-12)
    played = tdlab.evaluate(pricing.model, pricing.policy, exact=False, episodes=40, seed=0)
    assert abs(played.value - pricing.value) < 4 * played.returns.std() / math.sqrt(40)
    assert played.lengths.max() == 100


@pytest.mark.parametrize("epsilon", [0, 0.25])
def test_against_every_plan_in_exact_fractions(epsilon):
    for seed in range(40):
        model, _ = extreme_mdp(seed)
        best, v = tdlab.solve(model, epsilon, horizon=4), np.zeros(model.n_states, object)
        choices = list(itertools.product(*map(np.flatnonzero, model.legal)))
        policies = (1 - epsilon) * np.eye(model.n_actions)[choices] + epsilon * uniform(model)
        earned = v
        for step in best.policy.probabilities[::-1]:
            v = np.max([within_horizon(model, policy, 1, v) for policy in policies], axis=0)
            earned = within_horizon(model, step, 1, earned)
        assert_within_bound(best, with_start(model, v))
        assert_within_bound(tdlab.evaluate(model, best.policy), with_start(model, earned))
        assert earned.astype(float) == pytest.approx(best.v, rel=1e-12, abs=10 * best.error_bound)


@pytest.mark.parametrize("horizon", [0, 2, None])
def test_a_plan_that_never_changes_scores_as_its_policy(horizon):
    model = random_mdp(1, 0.9)
    plan = tdlab.Plan(tdlab.solve(model).policy.rows, np.array([uniform(model)] * 5))
    found, truth = (
        tdlab.evaluate(model, plan, horizon=horizon),
        tdlab.evaluate(model, uniform(model), horizon=5 if horizon is None else horizon),
    )
    for name in "value", "v", "q", "expected_return", "ending_chance", "expected_steps", "reward_per_step":
        assert getattr(found, name) == pytest.approx(getattr(truth, name), nan_ok=True), name


def test_with_time_to_spare_it_still_goes_straight_for_the_prize():
    best = tdlab.solve(tdlab.load("S..G", step_reward=0, rewards={"G": 1}), horizon=50)
    assert tdlab.evaluate(best.model, best.policy).expected_steps == 3
    assert "50 steps left" in best.plot().axes[0].get_title(loc="left")


def test_bad_input():
    tiny = tdlab.load("tiny")
    plan = tdlab.solve(tiny, horizon=1).policy
    plan.act(0)
    for message, wrong in {
        "used up": lambda: plan.act(0),
        "steps_left is 2": lambda: plan.act(0, steps_left=2),
        "the plan has 1 steps": lambda: tdlab.evaluate(tiny, plan, horizon=2),
        "horizon is 0": lambda: tdlab.solve(tiny, horizon=0),
        "steps_left=3": lambda: tdlab.solve("tiger", horizon=3),
        "no action for 0 at steps_left 1": lambda: tdlab.evaluate(
            tiny, pd.DataFrame({"steps_left": [2], "state": ["*"], "action": [0]})
        ),
        "steps_left is 1.5": lambda: tdlab.evaluate(
            tiny, pd.DataFrame({"steps_left": [1.5], "state": ["*"], "action": [0]})
        ),
    }.items():
        with pytest.raises(InputError, match=message):
            wrong()
