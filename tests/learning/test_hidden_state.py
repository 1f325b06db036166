"""SARSA(λ) on observations, against figures from an independent implementation."""

import numpy as np
import pytest

import tdlab


def train(problem, lam, runs, memory=1, steps=1_000_000, exploring=800_000, max_steps=None):
    agent = tdlab.Sarsa(alpha=0.01, lam=lam, memory=memory, epsilon=tdlab.Linear(0.2, 0.0, steps=exploring))
    return tdlab.train(problem, agent, steps=steps, runs=runs, seed=0, max_steps=max_steps)


def train_in_the_maze(lam, runs):
    return train("sutton-maze", lam, runs, steps=2_200_000, exploring=2_000_000, max_steps=1000)


@pytest.fixture(scope="module")
def hallway2(shared_pomdp):
    path = shared_pomdp / "abaisero+gym-pomdps" / "hallway2.pomdp"
    return tdlab.load(path, terminal=[68, 69, 70, 71], first_observation=True)


def test_traces_find_the_best_memoryless_policy_in_the_maze():
    total_steps = -46 * train_in_the_maze(0.9, runs=100).scores()
    assert np.isclose(total_steps, 416).sum() >= 90


def test_without_traces_no_policy_leaves_the_maze_from_every_start():
    assert (train_in_the_maze(0, runs=20).scores("ending_chance") < 1).all()


@pytest.mark.parametrize(
    ("problem", "lam", "medians", "rounding"),
    [
        ("four-by-three", 0, [0.019, 0.078, 0.068], 0.0005),
        ("four-by-three", 0.9, [0.019, 0.096, 0.094], 0.0005),
        ("shuttle", 0, [0, 0.36, 1.32], 0.005),
        ("shuttle", 0.9, [1.06, 1.32, 1.78], 0.005),
    ],
)
def test_reward_per_step_by_memory(problem, lam, medians, rounding):
    # The known figures are medians of 10 runs, whose rank among runs has a standard error of 0.15, and a
    # percentile of our 24 adds about 0.06: 40 points either side of the middle is 2.5 of those.
    for memory, known in enumerate(medians, 1):
        low, high = np.percentile(train(problem, lam, 24, memory).scores("reward_per_step"), [10, 90])
        assert low - rounding <= known <= high + rounding, memory


def test_a_random_walk_in_hallway2(hallway2):
    uniform = tdlab.evaluate(hallway2, np.full((17, 5), 0.2), horizon=251)
    assert uniform.ending_chance == pytest.approx(0.2197, abs=5e-5)


def test_traces_reach_the_goal_of_hallway2(hallway2):
    result = train(hallway2, 0.9, runs=100, max_steps=251)
    chances = result.scores("ending_chance", horizon=251)
    assert np.median(chances) >= 0.70
    assert chances[result.best_run("ending_chance", horizon=251)] >= 0.85


def test_without_traces_hallway2_is_solved_half_the_time(hallway2):
    chances = train(hallway2, 0, runs=40, max_steps=251).scores("ending_chance", horizon=251)
    standard_error = 1.25 * chances.std() / np.sqrt(len(chances))
    assert np.median(chances) == pytest.approx(0.5, abs=3 * standard_error)


@pytest.mark.parametrize(("memory", "remember_actions"), [(1, False), (3, False), (2, True)])
@pytest.mark.parametrize("problem", ["tiger", "four-by-three", "shuttle"])
def test_sampled_reward_agrees_with_the_exact_reward_of_the_best_policy(problem, memory, remember_actions):
    best = tdlab.solve(problem, memory=memory, remember_actions=remember_actions, seconds=0)
    agent = tdlab.Sarsa(memory=memory, remember_actions=remember_actions)
    result = tdlab.train(problem, agent, episodes=200, max_steps=100, runs=50, seed=0, policy=best.policy)
    sampled = result.discounted_returns
    exact = tdlab.evaluate(problem, best.policy, horizon=100).value
    assert sampled.mean() == pytest.approx(exact, abs=4 * sampled.std() / np.sqrt(sampled.size) + 1e-4)
