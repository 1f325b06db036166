"""What the search claims, against exact fractions and enumeration."""

from dataclasses import replace

import numpy as np
import pytest

import tdlab
from tdlab.exact.pomdp import policy_search
from tdlab.problems.builtin.pomdps import four_by_three, shuttle, tiger
from tests.exact.pomdp.extreme_pomdps import extreme_pomdp, true_scores


def check_claims(seed):
    """Gives whether the search said `proved`."""
    model = extreme_pomdp(seed)
    found = policy_search.best_deterministic(model, seconds=60)
    scores = true_scores(model, found.policy.rows)
    (value, gain), best = scores[tuple(found.policy.probabilities.argmax(axis=1))], max(scores.values())
    finite = np.isfinite(value)
    assert np.isfinite(found.value) == finite
    assert finite or found.value == value
    measure = value if finite else gain
    assert abs(found.score.measure - measure) <= found.score.error
    assert found.upper_bound >= best[0]
    assert finite or found.reward_per_step_bound >= max(gain for _, gain in scores.values() if gain)
    if found.proved:
        smallest = np.abs(model.outcomes.reward[model.outcomes.reward != 0]).min(initial=1e12)
        slack = max(1e-9 * abs(measure), min(100 * found.score.error, 1e-9 * smallest))
        assert best <= ((value + slack, 0) if finite else (value, gain + slack))
    return found.proved


@pytest.mark.parametrize("annealing", [True, False])
def test_the_value_the_bound_and_the_proof_are_true(monkeypatch, annealing):
    if not annealing:  # it solves most small problems outright, which would hide a bound that cuts too much
        monkeypatch.setattr(policy_search, "anneal", lambda *_: iter(()))
    seeds = range(25) if annealing else [*range(25, 75), 273, 352, 664, 1831, 2175]
    assert np.mean([check_claims(seed) for seed in seeds]) > 0.95


@pytest.mark.parametrize(("prize", "gamma", "ends"), [(1e10, 0.9, True), (1e4, 0.999999, False)])
def test_a_huge_fully_observed_value_hides_no_small_gain(prize, gamma, ends):
    def guess(state, door):
        return [(0.5, following, prize if state == door else -2 * prize, ends) for following in "LR"]

    table = {
        state: {"quit": [(1, state, 0, True)], "small": [(1, state, 5, True)]}
        | {door: guess(state, door) for door in "LR"}
        for state in "LR"
    }
    best = tdlab.solve(tdlab.load(table, gamma=gamma, start=["L", "R"], observe=lambda _: "door"))
    assert (best.value, best.proved) == (5, True)
    assert 5 <= best.upper_bound < 5 + 1e-8


@pytest.mark.parametrize(
    ("problem", "per_step"), [(tiger, -1), (shuttle, 1.062395), (four_by_three, 0.019317)]
)
def test_without_a_discount_endless_policies_rank_by_reward_per_step(problem, per_step):
    model = replace(problem(), gamma=1.0)
    best = tdlab.solve(model)
    assert best.proved
    assert best.value == best.upper_bound == np.copysign(np.inf, per_step)
    assert best.reward_per_step == pytest.approx(per_step, abs=1e-6)
    assert best.reward_per_step == pytest.approx(best.reward_per_step_bound)
    assert "reward per step" in repr(best)
