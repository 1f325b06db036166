import numpy as np
import pytest

import tdlab

BAIRD = np.r_[np.c_[2 * np.eye(6), np.zeros(6), np.ones(6)], [[0] * 6 + [1, 2]]]
BEHAVIOUR, SOLID = np.tile([6 / 7, 1 / 7], (7, 1)), np.tile([0, 1], (7, 1))
WALK = tdlab.load("random-walk", states=5, left=0)
CURVED = np.c_[np.ones(7), np.linspace(0, 1, 7) ** 3]


def test_bairds_expected_update_diverges_to_the_known_weights():
    found = tdlab.fixed_point("baird", BAIRD, BEHAVIOUR, SOLID)
    assert found.diverges
    path = found.expected_weights(np.c_[np.zeros(8), [1] * 6 + [10, 1]], 0.07, 1000)
    assert path[-1, :, 1] == pytest.approx([114.433716] * 6 + [6.850030, 335.001209], abs=1e-6)
    assert not tdlab.fixed_point("baird", BAIRD, BEHAVIOUR).diverges
    assert not tdlab.fixed_point("baird", np.eye(7), BEHAVIOUR, SOLID).diverges


@pytest.mark.parametrize("lam", [0, 0.5, 1])
def test_one_hot_features_give_the_target_policys_values(lam):
    target = np.tile([0.8, 0.2], (4, 1))
    found = tdlab.fixed_point("tiny", np.eye(4), None, target, lam=lam)
    np.testing.assert_allclose(found.q, tdlab.evaluate("tiny", target).q, atol=1e-12)


def test_at_lambda_1_it_is_the_least_squares_fit_by_visits():
    roots = np.sqrt([0, 1, 2, 3, 2, 1, 0])
    fit = np.linalg.lstsq(roots[:, None] * CURVED, roots * np.arange(7) / 6)[0]
    np.testing.assert_allclose(tdlab.fixed_point(WALK, CURVED, lam=1).weights[:, 0], fit)


def test_learning_settles_there():
    agent = tdlab.Sarsa(alpha=tdlab.Linear(0.002), epsilon=0, features=CURVED)
    weights = tdlab.train(WALK, agent, steps=500_000, runs=30, seed=0).weights
    bound = 4 * weights.std(axis=0, ddof=1) / np.sqrt(30)
    assert (np.abs(weights.mean(axis=0) - tdlab.fixed_point(WALK, CURVED).weights) < bound).all()
    assert (np.abs(weights.mean(axis=0) - tdlab.fixed_point(WALK, CURVED, lam=1).weights) > bound).any()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("tiger", np.eye(2)), "hidden state"),
        (("access-control", np.eye(44)), "never ends"),
        (("baird", BAIRD, SOLID, BEHAVIOUR), "never takes"),
        (("baird", np.eye(6)), "each of 7"),
    ],
)
def test_what_has_no_fixed_point_is_refused(arguments, words):
    with pytest.raises(tdlab.InputError, match=words):
        tdlab.fixed_point(*arguments)
