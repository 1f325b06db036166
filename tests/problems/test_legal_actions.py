"""A simulator's function of the legal actions."""

import numpy as np
import pytest

import tdlab
from tdlab import InputError, Simulator

AGENT = tdlab.QLearning(alpha=1, epsilon=0.5)
ORDERS = [0, 2, 1]


def step(stock, order):
    """Each order pays its size, so an illegal one would show. One unit is sold."""
    return max(stock + order - 1, 0), order, False


def shop(legal, **options):
    options = {
        "observations": 3,
        "actions": ORDERS,
        "gamma": 0.5,
        "time_limit": 20,
        "compiled": True,
    } | options
    return Simulator(lambda: 0, options.pop("step", step), legal=legal, **options)


def fits(stock, order):
    return stock + order <= 3 and (stock, order) != (0, 0)


@pytest.fixture(scope="module")
def compiled():
    return shop(fits)


def exact_q():
    table = {s: {a: [(1, *step(s, a))] for a in ORDERS if fits(s, a)} for s in range(3)}
    model = tdlab.load(table, 0.5, start=0)
    return tdlab.solve(model).q[:, [list(model.actions).index(order) for order in ORDERS]]


def test_it_learns_the_values_of_the_table_without_the_illegal_pairs(compiled, tmp_path):
    result = tdlab.train(compiled, AGENT, steps=3000, runs=9, seed=0, threads=2)
    np.testing.assert_allclose(result.q, np.tile(exact_q(), (9, 1, 1)))
    assert not result.visits[:, np.isnan(exact_q())].any()
    in_python = tdlab.train(shop(fits, compiled=False), AGENT, steps=3000, seed=0)
    np.testing.assert_allclose(in_python.q[0], exact_q())
    assert tdlab.evaluate(compiled, np.full((3, 3), 1 / 3), episodes=5, seed=0).returns.max() <= 22
    tdlab.train(compiled, AGENT, steps=7, seed=0).save(tmp_path / "part")
    resumed = tdlab.resume(tmp_path / "part", steps=3000, problem=compiled)
    np.testing.assert_array_equal(resumed.visits[0], result.visits[0])


def test_masks_on_hidden_state_stay_within_their_run():
    def toss(coin, action, rng):
        return rng.integers(2), float(action != coin), False

    problem = shop(lambda coin: [coin], step=toss, observe=lambda coin: 0, actions=2)
    result = tdlab.train(problem, AGENT, steps=200, runs=8, seed=0)
    assert not np.nan_to_num(result.q).any()
    assert (result.visits[:, 0] > 0).all()


def test_flags_and_tiles():
    problem = shop(lambda stock: np.array([True, stock < 1, False]), observations=[(0, 9)])
    result = tdlab.train(problem, tdlab.Sarsa(alpha=0.1, epsilon=1), episodes=5, seed=0)
    assert 0 < result.returns.max() <= 20
    assert not result.weights[..., 2].any()


@pytest.mark.parametrize("compiled", [True, False])
def test_a_state_without_a_legal_action_is_named(compiled):
    with pytest.raises(InputError, match=r"the legal actions are range\(2, 2\); give at least one"):
        shop(lambda stock: range(2, 3 - stock), compiled=compiled)
