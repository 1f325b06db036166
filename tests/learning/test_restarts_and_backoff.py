"""Training on what is scored, and sharing what short histories know with long ones."""

from collections import defaultdict

import numpy as np
import pytest

import tdlab

RATES = {"alpha": 0.1, "epsilon": 0.2}
RING = {0: {0: [(1, 1, 1)]}, 1: {0: [(1, 0, 0)]}}
ONE_WAY = {0: {0: [(1, 1, 1)]}, 1: {0: [(1, 1, 0)]}}


@pytest.mark.parametrize(
    ("problem", "settings", "limit"),
    [
        (tdlab.load(RING, gamma=0.99, start=0), {}, None),
        (tdlab.load(RING, gamma=0.99, start=0), {"memory": 2}, 500),
        (tdlab.load(ONE_WAY, gamma=0.5, start=0), {}, 50),
        (tdlab.load("tiger"), {}, 100),
        (tdlab.load("tiny"), {"memory": 2}, 10_000),
    ],
)
def test_play_that_never_returns_to_its_first_rows_is_restarted(problem, settings, limit):
    agent = tdlab.Sarsa(**RATES, **settings, compiled=False)
    assert tdlab.train(problem, agent, steps=1).budget.max_steps == limit
    assert tdlab.train(problem, agent, steps=1, max_steps=7).budget.max_steps == 7


def test_each_agent_of_a_comparison_is_restarted_as_train_would():
    problem, job = (
        tdlab.load(RING, gamma=0.5, start=0),
        {"steps": 200, "runs": 2, "seed": 0, "compiled": False},
    )
    table = tdlab.compare(problem, "sarsa", memory=[1, 2], pick_by=None, **RATES, **job).run_table()
    assert table.cut_episodes.tolist() == [0, 0, 4, 4]


@pytest.mark.parametrize("lam", [0, 0.7])
def test_backoff_is_a_sum_of_tables_over_suffixes(lam):
    memory, gamma, alpha, initial = 3, 0.9, 0.3, 1.5
    agent = tdlab.Sarsa(alpha=alpha, gamma=gamma, lam=lam, memory=memory, backoff=True, initial_q=initial)
    learner, rng = tdlab.Learner(agent, 2, 2, seed=0), np.random.default_rng(0)
    weights = defaultdict(lambda: initial / memory)

    def features(history, action):
        return [(history[first:], action) for first in range(memory)]

    def value(history, action):
        return sum(weights[feature] for feature in features(history, action))

    for _ in range(20):
        history, traces = (None, None, int(rng.integers(2))), {}
        action = learner.start(history[-1])
        while action is not None:
            reward, next_history = rng.normal(), (*history[1:], int(rng.integers(2)))
            next_action = learner.step(reward, next_history[-1], terminated=rng.random() < 0.1)
            future = 0 if next_action is None else value(next_history, next_action)
            delta = reward + gamma * future - value(history, action)
            traces |= dict.fromkeys(features(history, action), 1.0)
            for feature, trace in traces.items():
                weights[feature] += alpha / memory * delta * trace
                traces[feature] = gamma * lam * trace
            history, action = next_history, next_action
    expected = [[value(history, action) for action in range(2)] for history in learner.rows.labels]
    np.testing.assert_allclose(learner.q, expected, rtol=0, atol=1e-9)
