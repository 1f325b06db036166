"""Learning against values that were computed independently of tdlab."""

import numpy as np
import pytest

import tdlab
from tdlab import ExpectedSarsa, QLearning, Sarsa

TINY_OPTIMUM = np.array([[1.458, 1.8], [1, 1.62], [1.62, 2]])
TINY_AT_EPSILON = np.array([[1.37182112, 1.77075577], [1, 1.5667521], [1.5667521, 2]])


def assert_mean(samples, expected, rounding, reference_runs=None):
    """Within four standard errors, the reference's own included, and its rounding."""
    share = 1 / len(samples) + (1 / reference_runs if reference_runs else 0)
    assert abs(samples.mean() - expected) <= 4 * samples.std(ddof=1) * np.sqrt(share) + rounding


@pytest.mark.parametrize(
    ("method", "next_action", "target"),
    [(ExpectedSarsa, 0, 4.52), (QLearning, 0, 4.7), (Sarsa, 0, 2.9), (Sarsa, 1, 4.7)],
)
def test_one_update(method, next_action, target):
    learner = tdlab.Learner(method(alpha=0.5, epsilon=0.2, gamma=0.9, initial_q=[[1, 0], [1, 3]]), 2, 2)
    assert learner.policy(epsilon=0.2).probabilities[1] == pytest.approx([0.1, 0.9])
    assert learner.update(0, 0, 2, 1, next_action) == pytest.approx((target, target - 1))
    assert learner.q[0, 0] == pytest.approx((1 + target) / 2)


def test_tiny_with_constant_rates():
    result = tdlab.train(
        "tiny", Sarsa(alpha=0.15, epsilon=0.15), episodes=500, max_steps=100, runs=3000, seed=0
    )
    last = result.discounted_returns[:, -50:].mean(axis=1)
    assert_mean(last, 1.67, 0.005, 300)
    # The median of the reference's 300 runs halves ours, give or take its own noise.
    noise = 4 * 0.5 * np.sqrt(1 / 300 + 1 / 3000)
    assert np.mean(last < 1.7145) - noise <= 0.5 <= np.mean(last < 1.7155) + noise


def test_falling_alpha_reaches_the_best_epsilon_greedy_table():
    result = tdlab.train(
        "tiny",
        Sarsa(alpha="1/n^0.8", epsilon=0.15),
        steps=1_000_000,
        runs=20,
        seed=0,
        checkpoints=[1000, 1_000_000],
    )
    errors = np.abs(result.q[:, :3] - TINY_AT_EPSILON).max(axis=(1, 2))
    assert np.median(errors) < 0.004
    over_time = result.errors(tdlab.solve("tiny", epsilon=0.15), "max", at_checkpoints=True)
    assert over_time[:, 1] == pytest.approx(errors, abs=1e-8)
    assert (over_time[:, 0] > over_time[:, 1]).all()


def test_glie_reaches_the_optimum_along_the_optimal_path_but_slowly_elsewhere():
    result = tdlab.train("tiny", Sarsa(alpha="1/n^0.6", epsilon="100/n"), steps=100_000, runs=20, seed=0)
    errors = np.abs(result.q[:, :3] - TINY_OPTIMUM)
    assert np.median(errors[:, [0, 2], [1, 1]].max(axis=1)) < 0.002
    assert np.median(errors.max(axis=(1, 2))) > 0.03


def test_too_little_exploration_keeps_a_fifth_of_the_runs_wrong():
    result = tdlab.train("tiny", Sarsa(alpha="1/n^0.6", epsilon="1/n"), steps=100_000, runs=200, seed=0)
    assert_mean(result.scores() < 1.8 - 1e-9, 0.2, 0.025)


@pytest.mark.parametrize(("method", "expected"), [(Sarsa, -26.6), (ExpectedSarsa, -20.8), (QLearning, -49.8)])
def test_the_cliff_after_500_episodes(method, expected):
    agent = method(alpha=0.5, epsilon=0.1)
    result = tdlab.train("cliff-walking", agent, episodes=500, max_steps=1000, runs=2000, seed=0)
    assert_mean(result.returns[:, 450:].mean(axis=1), expected, 0.05, 2000)


def test_about_18_percent_of_sarsas_greedy_policies_never_end():
    result = tdlab.train("cliff-walking", Sarsa(alpha=0.5, epsilon=0.1), episodes=500, runs=1000, seed=0)
    assert_mean(result.scores() == -np.inf, 0.18, 0.005, 1000)


LONG_RUN = {
    Sarsa: (-22.0, -26.7, -84, -1030),
    ExpectedSarsa: (-20.9, -20.8, -20.8, -20.8),
    QLearning: (-50.8, -50.7, -50.7, -50.7),
}


@pytest.mark.parametrize("method", LONG_RUN)
@pytest.mark.parametrize("column", range(4))
def test_the_cliff_over_100_000_episodes(method, column):
    alpha, expected = (0.1, 0.5, 0.9, 1)[column], LONG_RUN[method][column]
    agent = method(alpha=alpha, epsilon=0.1)
    result = tdlab.train("cliff-walking", agent, episodes=100_000, max_steps=1000, runs=8, seed=0)
    assert_mean(result.returns.mean(axis=1), expected, {-84: 0.5, -1030: 5}.get(expected, 0.05), 3)


@pytest.mark.parametrize("name", ["Taxi-v4", "FrozenLake-v1", "FrozenLake8x8-v1", "windy-gridworld"])
def test_the_defaults_come_within_two_percent_of_the_optimum(name):
    optimum = tdlab.solve(name).value
    assert np.median(tdlab.train(name, runs=8, seed=0).scores()) >= optimum - 0.02 * abs(optimum)


@pytest.mark.parametrize("method", [Sarsa, ExpectedSarsa])
def test_following_a_policy_estimates_its_q(method):
    tiny, policy = tdlab.load("tiny", noise=0.5), [[0.3, 0.7], [0.5, 0.5], [0.9, 0.1], [0.5, 0.5]]
    result = tdlab.train(tiny, method(alpha="1/n^0.7"), policy=policy, steps=200_000, runs=40, seed=0)
    gap = np.abs(result.q.mean(axis=0) - tdlab.evaluate(tiny, policy).q)
    assert (gap <= 4 * result.q.std(axis=0, ddof=1) / np.sqrt(40)).all()
    assert result.scores(exploring=True) == pytest.approx(tdlab.evaluate(tiny, policy).value)
