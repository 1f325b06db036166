"""Many policies eliminated batched, against closed forms and against each policy's own chain."""

import numpy as np
import pytest

from tdlab.agents.exploration import epsilon_greedy
from tdlab.exact import judging
from tdlab.exact.evaluation.batched_elimination import absorption, plan_for
from tdlab.exact.evaluation.product_mdp import product_mdp
from tdlab.formats.loading import load
from tests.exact.random_pomdps import random_pomdp
from tests.exact.small_models import corridor, from_rows, random_mdp, tangle

MODELS = [
    *((f"mdp {seed}, γ {gamma}", random_mdp(seed, gamma, 6), 1) for seed in range(10) for gamma in (0.9, 1)),
    *((f"pomdp, memory {memory}", random_pomdp(3), memory) for memory in (1, 2)),
    *((name, load(name), 1) for name in ("cliff-walking", "sutton-maze", "four-by-three")),
]


def some_policies(rows, count):
    q = np.random.default_rng(0).integers(3, size=(count, *rows.legal.shape))
    return epsilon_greedy(np.where(rows.legal, q, np.nan), np.resize([0, 0, 0.3], count)[:, None, None])


@pytest.mark.parametrize(("model", "memory"), [case[1:] for case in MODELS], ids=[case[0] for case in MODELS])
@pytest.mark.parametrize("score", [judging.start_values, judging.start_returns, judging.ending_chances])
def test_the_scores_are_those_of_separate_chains(model, memory, score, monkeypatch):
    product = product_mdp(model, memory)
    assert plan_for(product, model.gamma)
    stack = some_policies(product.rows, 2 * judging.MIN_BATCHED + 1)
    batched = score(model, product.rows, stack)
    monkeypatch.setattr(judging, "MIN_BATCHED", 10**9)
    separate = score(model, product.rows, stack)
    np.testing.assert_allclose(batched, separate, rtol=1e-11, atol=1e-12)
    if score is judging.ending_chances:
        np.testing.assert_array_equal(batched == 1, separate == 1)


def test_a_trap_is_found_however_unlikely_it_is():
    rows = [(state, 0, 1e-30, state + 1, -1) for state in range(20)]
    rows += [(state, 0, 1, None, -1) for state in range(20)]
    model = from_rows([*rows, (20, 0, 1, 20, -1)])
    stack = np.ones((judging.MIN_BATCHED, 21, 1))
    assert np.isneginf(judging.start_values(model, product_mdp(model).rows, stack)).all()


def test_a_rare_ending_keeps_its_digits():
    model = from_rows([(0, 0, 1, 1, -1), (1, 0, 1, 0, -1), (1, 0, 1e-40, None, -1)])
    ends, trapped, reward = absorption(plan_for(product_mdp(model), 1), np.ones((1, 2, 1)))
    assert (ends, trapped, reward) == pytest.approx((1, 0, -2e40), rel=1e-14)


def test_large_or_tangled_models_have_no_plan():
    assert plan_for(product_mdp(corridor(2_000)), 1) is None
    assert plan_for(product_mdp(tangle(190, 0.9)), 0.9) is None
