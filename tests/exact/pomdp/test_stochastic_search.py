import itertools

import numpy as np
import pytest

import tdlab
from tdlab.exact.judging import start_values
from tests.exact.random_pomdps import random_pomdp


def test_the_short_corridor_needs_a_coin():
    assert tdlab.solve("short-corridor").value == -np.inf
    best = tdlab.solve("short-corridor", stochastic=True)
    assert best.value == pytest.approx(-(6 + 4 * 2**0.5), abs=1e-8)
    assert best.policy.probabilities[0, 1] == pytest.approx(2 - 2**0.5, abs=1e-4)
    assert (best.proved, best.upper_bound) == (False, pytest.approx(-3))


def test_a_coin_nearly_doubles_four_by_three_and_is_kept_only_where_it_pays():
    best = tdlab.solve("four-by-three", stochastic=True)
    assert best.value >= 0.7266
    assert best.value == pytest.approx(tdlab.evaluate("four-by-three", best.policy).value)
    draws = dict(zip(best.policy.rows.labels, best.policy.probabilities.max(axis=1) < 1, strict=True))
    assert {seen for seen in draws if draws[seen]} == {"left", "neither"}


@pytest.mark.parametrize("seed", [1, 3, 5, 7])
def test_no_policy_on_a_fine_grid_is_better(seed):
    model = random_pomdp(seed, observations=2)
    best = tdlab.solve(model, stochastic=True, seconds=2)
    first = np.array(list(itertools.product(np.linspace(0, 1, 21), repeat=2)))
    on_grid = start_values(model, best.policy.rows, np.stack([first, 1 - first], axis=2)).max()
    assert on_grid - 1e-7 <= best.value <= best.upper_bound


def test_endless_policies_are_climbed_by_reward_per_step():
    table = {
        here: {
            "a": [(1, "b", 1 if here == "a" else -1, False)],
            "b": [(1, "a", 3 if here == "b" else -1, False)],
        }
        for here in "ab"
    }
    model = tdlab.load(table, gamma=1, observe=lambda _: "dark")
    assert tdlab.solve(model).reward_per_step == pytest.approx(-1)
    best = tdlab.solve(model, stochastic=True)
    assert (best.value, best.reward_per_step) == (np.inf, pytest.approx(0.5))
