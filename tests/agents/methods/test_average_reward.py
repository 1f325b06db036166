import numpy as np
import pytest
from gymnasium.spaces import Box

import tdlab
from tests import naive
from tests.agents.methods.experience import ACTIONS, STATES, assert_same, epsilon_greedy, experience

BOOTSTRAPS = {
    tdlab.Sarsa: lambda values, action: values[action],
    tdlab.ExpectedSarsa: lambda values, action: epsilon_greedy(values, 0.3) @ values,
    tdlab.QLearning: lambda values, action: values.max(),
}


@pytest.mark.parametrize("method", BOOTSTRAPS)
@pytest.mark.parametrize("lam", [0, 0.7])
@pytest.mark.parametrize("tilings", [None, 2])
def test_it_is_the_books_differential_method(method, lam, tilings):
    settings = {"alpha": 0.2, "epsilon": 0.3, "lam": lam, "gain_rate": 0.5, "compiled": False}
    x, size, where = naive.one_hot(STATES), STATES, {}
    if tilings:
        settings |= {"tilings": tilings, "tiles": 3}
        x, size = naive.tile_features([0], [1], tilings, 3), 8
        where = {"space": Box(0, 1, (1,)), "draw": lambda rng: rng.random(1)}
    learner, steps = experience(method(average_reward=True, **settings), 100, ending=0, **where)

    weights, traces, gain = np.zeros((size, ACTIONS)), np.zeros((size, ACTIONS)), 0
    for step in steps:
        pair, values = np.outer(x(step.state), np.eye(ACTIONS)[step.action]), x(step.next_state) @ weights
        delta = step.reward - gain + BOOTSTRAPS[method](values, step.next_action) - (weights * pair).sum()
        traces = np.maximum(traces, pair)
        weights += 0.2 / (tilings or 1) * delta * traces
        gain += 0.5 * 0.2 * delta
        explored = method is tdlab.QLearning and values[step.next_action] < values.max()
        traces *= 0 if step.ended or explored else lam
    assert_same(learner.weights if tilings else learner.q, weights)


def test_access_control_has_the_known_gains_and_differential_sarsa_comes_within_a_hundredth():
    queue = tdlab.load("access-control")
    assert tdlab.solve(queue).reward_per_step == pytest.approx(2.74764195, abs=1e-8)
    assert tdlab.solve(queue, 0.1).reward_per_step == pytest.approx(2.64689437, abs=1e-8)
    agent = tdlab.Sarsa(alpha=tdlab.Linear(0.02), epsilon=0.1, average_reward=True)
    result = tdlab.train(queue, agent, steps=2_000_000, runs=8, seed=0)
    assert result.scores().min() > 0.99 * 2.74764195
    gains = result.method_state["gain"]
    assert abs(gains.mean() - 2.64689437) < 4 * gains.std(ddof=1) / np.sqrt(8)


def test_what_has_no_reward_per_step_is_refused():
    with pytest.raises(tdlab.InputError, match="an episode ended"):
        tdlab.train("tiny", tdlab.Sarsa(alpha=0.1, average_reward=True, compiled=False), steps=100)
    for settings in ({"gamma": 0.9}, {"n_step": 2}):
        with pytest.raises(tdlab.InputError, match="average_reward"):
            tdlab.Sarsa(average_reward=True, **settings)
