import numpy as np
import pytest

from tdlab.agents.exploration import epsilon_greedy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.exact import judging
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.solving import solve
from tdlab.formats.loading import load
from tests.exact.random_pomdps import random_pomdp
from tests.exact.small_models import tangle

SCORES = {
    "value": judging.start_values,
    "expected_return": judging.start_returns,
    "reward_per_step": judging.rewards_per_step,
    "ending_chance": judging.ending_chances,
    "expected_steps": judging.expected_steps,
}


@pytest.mark.parametrize("horizon", [None, 300])
@pytest.mark.parametrize(
    ("make", "memory"),
    [
        (lambda: load("cliff-walking"), 1),
        (lambda: load("FrozenLake-v1"), 1),
        (lambda: random_pomdp(3), 2),
        (lambda: tangle(400, 0.9, ending=0.05), 1),
    ],
)
def test_a_stack_scores_as_each_policy_does_alone(make, memory, horizon, monkeypatch):
    monkeypatch.setattr(judging, "ENTRIES_PER_BATCH", 1_500)
    model = make()
    rows = histories(model, memory).rows
    q = np.random.default_rng(0).normal(size=(8, *rows.legal.shape))
    stack = epsilon_greedy(q, np.resize([0, 0, 0.3], 8)[:, None, None])
    alone = [evaluate(model, Policy(rows, probabilities), horizon) for probabilities in stack]
    for name, score in SCORES.items():
        assert score(model, rows, stack, horizon) == pytest.approx([getattr(one, name) for one in alone]), (
            name
        )


def test_policies_that_end_beside_policies_that_do_not():
    cliff = load("cliff-walking")
    best = solve(cliff).policy
    stack = np.array([best.probabilities, np.tile([1.0, 0, 0, 0], (48, 1)), np.tile([0, 1.0, 0, 0], (48, 1))])
    assert judging.start_values(cliff, best.rows, stack).tolist() == [-13, -np.inf, -np.inf]
    assert judging.start_values(cliff, best.rows, stack, 10_000).tolist() == [-13, -10_000, -1_000_000]
    assert judging.ending_chances(cliff, best.rows, stack).tolist() == [1, 0, 0]
    assert judging.rewards_per_step(cliff, best.rows, stack).tolist() == [-1, -1, -100]
    assert judging.start_values(cliff, best.rows, stack[:0]).shape == (0,)
