from functools import partial

import numpy as np
import pytest

from tdlab.errors import InputError
from tdlab.exact import bellman
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.solving import solve
from tests.exact.small_models import from_rows, random_mdp, uniform

ONE_STEP = [(0, 0, 1, 1, 2), (1, 0, 1, None, 0), (1, 1, 1, None, 0)]


def test_the_targets_of_one_update():
    model, q = from_rows(ONE_STEP, gamma=0.9), [[0, np.nan], [1, 3]]
    assert bellman.optimality_operator(model, q, epsilon=0.2)[0, 0] == pytest.approx(4.52)
    assert bellman.optimality_operator(model, q)[0, 0] == pytest.approx(4.7)
    assert bellman.expectation_operator(model, q, [0, 0])[0, 0] == pytest.approx(2.9)
    assert bellman.expectation_operator(model, q, [0, 1])[0, 0] == pytest.approx(4.7)
    drift = bellman.expected_td_error(model, q, [[1, 0], [0.1, 0.9]])
    assert drift == pytest.approx(np.array([[4.52, np.nan], [-1, -3]]), nan_ok=True)


@pytest.mark.parametrize("seed", range(10))
def test_the_operators_contract_to_the_exact_tables(seed):
    model = random_mdp(seed, 0.8)
    fixed_points = {
        partial(bellman.optimality_operator, model): solve(model).q,
        partial(bellman.optimality_operator, model, epsilon=0.3): solve(model, 0.3).q,
        partial(bellman.expectation_operator, model, policy=uniform(model)): evaluate(
            model, uniform(model)
        ).q,
    }
    for operator, exact in fixed_points.items():
        assert bellman.distance(operator(exact), exact) < 1e-12
        other = exact + np.random.default_rng(seed).normal(size=exact.shape)
        assert 0 < bellman.contraction(operator, exact, other) <= 0.8 + 1e-12
    assert bellman.distance(bellman.expected_td_error(model, solve(model).q), 0) < 1e-12
    assert bellman.lookahead(model, solve(model).v) == pytest.approx(solve(model).q, nan_ok=True)


def test_bad_tables():
    model = from_rows(ONE_STEP)
    with pytest.raises(InputError, match=r"q has shape \(2,\)"):
        bellman.optimality_operator(model, [1, 2])
    with pytest.raises(InputError, match="q is NaN for state 1, action 0"):
        bellman.optimality_operator(model, [[0, 0], [np.nan, 0]])
