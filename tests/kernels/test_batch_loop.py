"""The specialised many-run loop against the naive implementation, on the same random numbers."""

import numpy as np
import pytest

import tdlab
from tdlab.learning.engine import alias_tables
from tests import naive
from tests.kernels.test_exploration import assert_frequencies
from tests.kernels.twins import agent_of, assert_close, filled, row_features

STATES, RUNS, EPISODES, MAX_STEPS, SEED = 6, 6, 25, 12, 11


def random_table(actions, ways, masks):
    """{state: {action: equally likely (probability, next state, reward, terminated)}}"""
    rng = np.random.default_rng(3)
    return {
        state: {
            action: [
                (1 / ways, int(next_state), rng.normal(), bool(rng.random() < 0.15))
                for next_state in np.sort(rng.choice(STATES, ways, replace=False))
            ]
            for action in range(actions)
            if not (masks and (state + action) % 3 == 2)
        }
        for state in range(STATES)
    }


@pytest.mark.parametrize(
    ("method", "actions", "ways", "masks", "settings"),
    [
        ("sarsa", 4, 1, False, {}),
        ("expected-sarsa", 11, 2, True, {}),
        ("q-learning", 5, 2, True, {"lam": 0.9, "trace": "clearing", "alpha": naive.by_visits(1, 0.8)}),
        (
            "expected-sarsa",
            3,
            2,
            False,
            {"n_step": 3, "memory": 2, "epsilon": naive.linear(1, 0, 150, "steps")},
        ),
        ("expected-sarsa", 2, 1, False, {"double": True, "temperature": naive.inverse(1, 9, "episodes")}),
    ],
)
def test_the_loop_learns_what_the_naive_one_does(method, actions, ways, masks, settings):
    table, settings = random_table(actions, ways, masks), filled(settings)
    problem = tdlab.load(table, gamma=0.8, start=0)
    agent = agent_of(method, **settings)
    result = tdlab.train(problem, agent, episodes=EPISODES, max_steps=MAX_STEPS, runs=RUNS, seed=SEED)
    assert 0 < result.cut_episodes.sum() < RUNS * EPISODES
    features = row_features(result.rows.labels, settings.pop("memory", 1), False)
    legal = [np.isin(range(actions), list(table[state])) for state in range(STATES)]

    for run in range(RUNS):
        twin = naive.Naive(features=features, shape=result.q.shape[1:], method=method, **settings)
        stream = naive.Stream(SEED, run)
        for episode in range(EPISODES):
            state, rewards, ended = stream.one_of([0]), [], False
            history = [(None, state)]
            twin.begin(history, legal[state], stream)
            while not ended:
                outcomes = table[state][twin.action]
                _, state, reward, terminated = stream.one_of(outcomes) if ways > 1 else outcomes[0]
                history.append((twin.action, state))
                rewards.append(reward)
                ended = terminated or len(rewards) == MAX_STEPS
                twin.step(reward, history, legal[state], terminated, ended, stream)
            curves = result.lengths, result.returns, result.discounted_returns
            expected = len(rewards), sum(rewards), np.polyval(rewards[::-1], 0.8)
            assert [curve[run, episode] for curve in curves] == pytest.approx(expected, abs=1e-9)
        assert_close(result.q[run], twin.weights)
        assert (result.visits[run] == twin.visits).all()


@pytest.mark.parametrize(("runs", "compiled"), [(1, True), (4, True), (4, False)])
def test_prefetching_changes_no_result(monkeypatch, runs, compiled):
    """In Python, a read outside the model's arrays would raise."""
    problem = tdlab.load(random_table(5, 2, True), gamma=0.8, start=0)
    agent = tdlab.Sarsa(alpha=0.5, epsilon=0.3, memory=2, compiled=compiled)
    job = {"episodes": EPISODES, "max_steps": MAX_STEPS, "runs": runs, "threads": 1, "seed": SEED}
    usual = tdlab.train(problem, agent, **job)
    monkeypatch.setattr(alias_tables, "CACHED_OUTCOMES", 0)
    np.testing.assert_array_equal(tdlab.train(problem, agent, **job).q, usual.q)


def test_outcomes_come_as_often_as_the_table_says():
    chances = [0.02, 0.5, 0.08, 0.25, 0.15]
    outcomes = [(chance, 0, reward, True) for reward, chance in enumerate(chances)]
    problem = tdlab.load({0: dict.fromkeys(range(4), outcomes)}, gamma=1)
    result = tdlab.train(problem, tdlab.Sarsa(alpha=0.1, epsilon=0.1), episodes=100_000, seed=0)
    assert_frequencies(result.returns[0].astype(int), chances)
