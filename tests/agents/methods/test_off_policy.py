from dataclasses import replace

import numpy as np
import pytest

import tdlab
from tests.agents.methods.experience import ACTIONS, GAMMA, STATES, assert_same, epsilon_greedy, experience

COEFFICIENTS = {
    tdlab.ImportanceSampling: lambda pi, b: pi / b,
    tdlab.TreeBackup: lambda pi, b: pi,
    tdlab.Retrace: lambda pi, b: min(1, pi / b),
    tdlab.QSigma: lambda pi, b: 0.5 * pi / b + 0.5 * pi,
}
FIXED = np.random.default_rng(0).dirichlet(np.ones(ACTIONS), STATES)
PLAIN = {"alpha": 0.2, "epsilon": 0.6, "gamma": GAMMA, "compiled": False}


def learned(agent):
    return experience(agent, 100)[0].q


@pytest.mark.parametrize("method", COEFFICIENTS)
@pytest.mark.parametrize("target", [0.0, 0.2, FIXED], ids=["greedy", "soft", "fixed"])
def test_it_is_the_books_trace(method, target):
    learner, steps = experience(method(target_policy=target, lam=0.8, trace="accumulating", **PLAIN), 120)
    q, traces = np.zeros((2, STATES, ACTIONS))
    for step in steps:
        values = q[step.next_state].copy()
        pi = FIXED[step.next_state] if target is FIXED else epsilon_greedy(values, target)
        delta = step.reward + GAMMA * (not step.terminated) * pi @ values - q[step.state, step.action]
        traces[step.state, step.action] += 1
        q += 0.2 * delta * traces
        kept = COEFFICIENTS[method](pi[step.next_action], epsilon_greedy(values, 0.6)[step.next_action])
        traces *= 0 if step.ended else GAMMA * 0.8 * kept
    assert_same(learner.q, q)


@pytest.mark.parametrize(
    ("new", "old"),
    [
        (tdlab.QSigma(sigma=0), tdlab.TreeBackup()),
        (tdlab.QSigma(sigma=1), tdlab.ImportanceSampling()),
        (tdlab.Retrace(target_policy=None), tdlab.ExpectedSarsa(lam=0.9)),
        (tdlab.ImportanceSampling(target_policy=0.6), tdlab.ExpectedSarsa(lam=0.9)),
        (tdlab.TreeBackup(lam=0), tdlab.QLearning()),
        (tdlab.ExpectedSarsa(target_policy="greedy"), tdlab.QLearning()),
    ],
    ids=repr,
)
def test_it_reduces_to_an_older_method(new, old):
    assert_same(learned(replace(new, **PLAIN)), learned(replace(old, **PLAIN)))


@pytest.mark.parametrize("method", COEFFICIENTS)
def test_q_converges_to_the_target_policys(method, tmp_path):
    target, behaviour = np.tile([0.8, 0.2], (4, 1)), np.tile([0.4, 0.6], (4, 1))
    agent = method(alpha="1/n^0.8", target_policy=target)
    result = tdlab.train("tiny", agent, policy=behaviour, steps=200_000, runs=32, seed=0)
    exact, q = tdlab.evaluate("tiny", target).q[:3], result.q[:, :3]
    assert np.abs(exact - tdlab.evaluate("tiny", behaviour).q[:3]).max() > 0.3
    assert (np.abs(q.mean(axis=0) - exact) < 4 * q.std(axis=0, ddof=1) / np.sqrt(32) + 1e-9).all()
    assert np.abs(q - exact).max() < 0.02
    result.save(tmp_path / "saved")
    assert tdlab.Result.load(tmp_path / "saved").agent == result.agent


def test_a_users_method_sees_both_policies():
    class Mine(tdlab.ExpectedSarsa):
        def trace_coefficient(self, values, probabilities, action):
            return min(1.0, probabilities[action] / self.behaviour[action])

    settings = PLAIN | {"lam": 0.9, "target_policy": FIXED}
    assert_same(learned(Mine(**settings)), learned(tdlab.Retrace(**settings)))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: tdlab.Sarsa(target_policy=0), "does not correct"),
        (lambda: tdlab.ExpectedSarsa(target_policy=0, lam=0.5), "does not correct"),
        (lambda: tdlab.Retrace(n_step=3, lam=0), "n_step"),
        (lambda: tdlab.Retrace(target_policy=[[0.5, 0.6]]), "add up to 1"),
        (lambda: tdlab.QSigma(sigma=2), "sigma"),
        (lambda: tdlab.train("tiny", tdlab.Retrace(alpha=0.1, target_policy=FIXED)), r"\(4, 2\)"),
    ],
)
def test_what_cannot_work_is_refused(make, words):
    with pytest.raises(tdlab.InputError, match=words):
        make()


def test_a_target_policy_goes_by_its_names():
    table = {"a": {"x": [(1, "b", 1)], "y": [(1, "b", 0)]}, "b": {"x": [(1, "a", 0)], "y": [(1, "a", 5)]}}
    model, reordered = (
        tdlab.load(dict(order(table.items())), gamma=0.5, start="a") for order in (iter, reversed)
    )
    best = tdlab.solve(model)
    agent = tdlab.ExpectedSarsa(
        alpha=1, epsilon=1, target_policy=tdlab.solve(reordered).policy, compiled=False
    )
    np.testing.assert_allclose(tdlab.train(model, agent, steps=200, seed=0).q[0], best.q)
    assert tdlab.compare(model, agent, steps=10, runs=2).agents[0].target_policy.tolist() == [[1, 0], [0, 1]]
