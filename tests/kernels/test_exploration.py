"""How often each action and each table is chosen."""

import numpy as np
import pytest

import tdlab
from tests.kernels.twins import Copycat

DRAWS = 6000
Q = np.array([1.0, 3.0, 0.0, 3.0, 2.0, 3.0])
SOME = np.array([True, False, True, True, True, True])


def assert_frequencies(chosen, chances):
    chances = np.array(chances) / np.sum(chances)
    found = np.bincount(chosen, minlength=len(chances)) / len(chosen)
    assert (np.abs(found - chances) <= 4 * np.sqrt(chances * (1 - chances) / len(chosen))).all(), found


@pytest.mark.parametrize(
    ("options", "legal", "chances"),
    [
        ({"epsilon": 0.3}, None, 0.3 / 6 + 0.7 / 3 * (Q == 3)),
        ({"epsilon": 0.3}, SOME, (0.3 / 5 + 0.7 / 2 * (Q == 3)) * SOME),
        ({"epsilon": 0}, None, Q == 3),
        ({"epsilon": 1}, SOME, SOME),
        ({"temperature": 1.5}, None, np.exp(Q / 1.5)),
        ({"temperature": 1.5}, SOME, np.exp(Q / 1.5) * SOME),
        ({"temperature": 0}, None, Q == 3),
        ({"epsilon": 0.3, "double": True}, None, 0.3 / 6 + 0.7 / 3 * (Q == 3)),
    ],
)
def test_actions_come_as_often_as_stated(options, legal, chances):
    learner = tdlab.Learner(tdlab.Sarsa(gamma=1, initial_q=[Q], **options), 1, 6, seed=0)
    assert_frequencies([learner.start(0, legal) for _ in range(DRAWS)], chances)


def test_an_unvisited_row_is_uniform():
    learner = tdlab.Learner(tdlab.Sarsa(gamma=1, epsilon=0.1), 1, 9, seed=0)
    assert_frequencies([learner.start(0) for _ in range(DRAWS)], np.ones(9))


@pytest.mark.parametrize(
    ("actions", "tied"), [(4, [0, 2, 3]), (8, [1, 4, 7]), (64, [0, 63]), (130, [3, 64, 129]), (130, [70])]
)
def test_ties_are_split_evenly_among_any_number_of_actions(actions, tied):
    best = np.isin(np.arange(actions), tied)
    learner = tdlab.Learner(tdlab.Sarsa(gamma=1, epsilon=0, initial_q=[1.0 * best]), 1, actions, seed=0)
    assert_frequencies([learner.start(0) for _ in range(DRAWS)], best)


def test_a_fixed_policy_is_followed():
    chances = [0.1, 0.0, 0.6, 0.3, 0.0]
    learner = tdlab.Learner(tdlab.Sarsa(gamma=1), 1, 5, seed=0, policy=np.array([chances]))
    assert_frequencies([learner.start(0) for _ in range(DRAWS)], chances)


def test_the_coin_is_fair_whatever_the_action():
    learner = tdlab.Learner(tdlab.QLearning(gamma=0.5, epsilon=1, double=True), 1, 2, seed=0)
    learner.start(0)
    record = Copycat(learner)
    assert_frequencies([2 * learner.step(1, 0) + record.coin() for _ in range(DRAWS)], np.ones(4))


def test_softmax_weights_are_right_to_12_digits():
    gaps = -np.geomspace(1e-3, 40, 500)
    agent = tdlab.ExpectedSarsa(
        gamma=1, alpha=1, temperature=1, initial_q=[[0, 0], *([0, gap] for gap in gaps)]
    )
    learner = tdlab.Learner(agent, 1 + len(gaps), 2, seed=0)
    targets = []
    for row in range(1, 1 + len(gaps)):
        action = learner.start(0)
        learner.step(0, row, truncated=True)
        targets.append(learner.q[0, action])
    np.testing.assert_allclose(targets, gaps * np.exp(gaps) / (1 + np.exp(gaps)), rtol=1e-12)
