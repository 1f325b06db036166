import numpy as np
import pytest
from scipy.special import softmax

import tdlab
from tests.agents.methods.experience import ACTIONS, GAMMA, STATES, assert_same, experience, with_returns

OPTIMUM = -(6 + 4 * np.sqrt(2))
FEATURES = {"table": None, "matrix": np.random.default_rng(0).normal(size=(STATES, 3)) / 2}


def setting(features):
    x = np.eye(STATES) if features is None else features
    settings = {"alpha": 0.1, "gamma": GAMMA, "features": features, "compiled": False}
    return x, np.zeros((x.shape[1], ACTIONS)), np.zeros(x.shape[1]), settings


def gradient(x, theta, action):
    return np.outer(x, np.eye(ACTIONS)[action] - softmax(x @ theta))


@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
@pytest.mark.parametrize("critic_alpha", [0, 0.3])
def test_reinforce_follows_the_gradient_of_each_return(features, critic_alpha):
    x, theta, w, settings = setting(features)
    learner, steps = experience(tdlab.Reinforce(critic_alpha=critic_alpha, **settings), 100)
    for step, target in with_returns(steps, lambda last, w=w: x[last.next_state] @ w):
        delta = target - x[step.state] @ w
        w += critic_alpha * delta * x[step.state]
        theta += 0.1 * delta * gradient(x[step.state], theta, step.action)
    assert_same(learner.q, x @ theta)


@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
@pytest.mark.parametrize("lam", [0, 0.8])
def test_actor_critic_follows_the_td_error(features, lam):
    x, theta, w, settings = setting(features)
    learner, steps = experience(tdlab.ActorCritic(lam=lam, critic_alpha=0.3, **settings), 100)
    traces = np.zeros_like(theta)
    for step in steps:
        delta = step.reward + GAMMA * (not step.terminated) * x[step.next_state] @ w - x[step.state] @ w
        w += 0.3 * delta * x[step.state]
        traces += gradient(x[step.state], theta, step.action)
        theta += 0.1 * delta * traces
        traces *= 0 if step.ended else GAMMA * lam
    assert_same(learner.q, x @ theta)


def test_the_two_agree_where_an_episode_is_one_step():
    settings = setting(None)[-1]
    agents = tdlab.Reinforce(**settings), tdlab.ActorCritic(**settings)
    assert_same(*(experience(agent, 50, ending=1)[0].q for agent in agents))


@pytest.mark.parametrize("method", [tdlab.ActorCritic, tdlab.Reinforce])
def test_it_comes_within_three_hundredths_of_the_short_corridors_optimum(method):
    agent = method(alpha=tdlab.Linear(2**-11), critic_alpha=0.01, initial_q=np.log([[0.9, 0.1]]))
    result = tdlab.train("short-corridor", agent, steps=300_000, runs=8, seed=0, checkpoints=[0, 300_000])
    right = softmax(result.q[:, 0], axis=1)[:, 1]
    np.testing.assert_allclose(result.scores(), (2 * right - 4) / (right * (1 - right)))
    assert (result.scores() > 1.03 * OPTIMUM).all()
    assert tdlab.evaluate("short-corridor", result.policy(3)).value == pytest.approx(result.scores()[3])
    np.testing.assert_allclose(result.checkpoint_scores(), np.c_[np.full(8, -3.8 / 0.09), result.scores()])


@pytest.mark.parametrize("settings", [{"epsilon": 0.1}, {"ucb": 1}, {"trace": "replacing"}, {"alpha": "1/n"}])
def test_what_is_no_gradient_is_refused(settings):
    with pytest.raises(tdlab.InputError, match=next(iter(settings))):
        tdlab.ActorCritic(**settings)
