import numpy as np

import tdlab
from tests.agents.methods.experience import ACTIONS, GAMMA, STATES, assert_same, experience


def test_each_action_has_the_highest_bound():
    learner, steps = experience(tdlab.QLearning(ucb=2, alpha=0.2, gamma=GAMMA, compiled=False), 300)
    q, visits = np.zeros((2, STATES, ACTIONS))
    not_greedy = 0
    for step in steps:
        visits[step.state, step.action] += 1
        values, counts = q[step.next_state], visits[step.next_state]
        if not step.terminated:
            bounds = np.where(counts, values + 2 * np.sqrt(np.log(1 + counts.sum()) / counts.clip(1)), np.inf)
            assert bounds[step.next_action] >= bounds.max() - 1e-9
            not_greedy += values[step.next_action] < values.max()
        target = step.reward + GAMMA * (not step.terminated) * values.max()
        q[step.state, step.action] += 0.2 * (target - q[step.state, step.action])
    assert not_greedy > 20
    assert_same(learner.q, q)


def test_it_finds_the_best_policy_in_noise_with_no_epsilon():
    noisy = tdlab.load("tiny", noise=1)
    with_bounds, greedy = (
        tdlab.train(noisy, tdlab.QLearning(alpha="1/n^0.7", epsilon=0, ucb=ucb), steps=5000, runs=40, seed=0)
        for ucb in (2, 0)
    )
    assert np.isclose(with_bounds.scores(), 1.8).all()
    assert np.isclose(greedy.scores(), 1.8).mean() < 0.8
