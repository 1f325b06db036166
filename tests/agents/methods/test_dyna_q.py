import numpy as np
import pytest

import tdlab
from tests import naive
from tests.agents.methods.experience import ACTIONS, GAMMA, STATES, assert_same, experience

PLAIN = {"alpha": 0.2, "epsilon": 0.3, "gamma": GAMMA, "compiled": False}


@pytest.mark.parametrize(("bonus", "forgetting"), [(0, 0), (0.05, 0), (0.05, 1), (0, 0.3)])
def test_it_is_the_books_dyna_q_on_a_model_of_counts(bonus, forgetting):
    learner, steps = experience(tdlab.DynaQ(planning=3, bonus=bonus, forgetting=forgetting, **PLAIN), 120)
    q, tried_at = np.zeros((2, STATES, ACTIONS))
    stream, listed, model, began = naive.Stream(0, 0), {}, {}, True

    def learn(state, action, reward, next_state):
        rest = 0 if next_state is None else GAMMA * q[next_state].max()
        q[state, action] += 0.2 * (reward + rest - q[state, action])

    def one_of(things):
        return things[int(stream.random() * len(things))]

    for time, step in enumerate(steps):
        for _ in range(began + (not step.terminated)):  # the draws that chose actions
            stream.bits()
        began, next_state = step.ended, None if step.terminated else step.next_state
        learn(step.state, step.action, step.reward, next_state)
        listed.setdefault(step.state, {}).update(dict.fromkeys(range(ACTIONS) if bonus else [step.action]))
        outcomes = model.setdefault((step.state, step.action), {})
        for sums in outcomes.values():
            sums *= 1 - forgetting
        outcomes[next_state] = outcomes.get(next_state, 0) + np.array([1, step.reward])
        tried_at[step.state, step.action] = time
        for _ in range(3):
            state = one_of(list(listed))
            action = one_of(list(listed[state]))
            known = list(model.get((state, action), {state: (1, 0)}).items())[::-1]
            weights = np.cumsum([weight for _, (weight, _) in known])
            drawn = np.searchsorted(weights, stream.random() * weights[-1], "right") if len(known) > 1 else 0
            landing, (weight, total) = known[drawn]
            learn(state, action, total / weight + bonus * np.sqrt(time - tried_at[state, action]), landing)
    assert_same(learner.q, q)


def test_without_planning_it_is_q_learning():
    assert_same(
        *(experience(one)[0].q for one in (tdlab.DynaQ(planning=0, **PLAIN), tdlab.QLearning(**PLAIN)))
    )


@pytest.mark.parametrize(
    ("planning", "steps"), [(0, (513, 140, 19.0)), (5, (59, 16.9, 17.0)), (50, (17.6, 16.8, 16.8))]
)
def test_the_maze_takes_the_known_steps(planning, steps):
    agent = tdlab.DynaQ(planning=planning, alpha=0.1, epsilon=0.1)
    lengths = tdlab.train("dyna-maze", agent, episodes=30, runs=500, seed=0).lengths[:, [2, 9, 29]]
    # The known figures are means of at least as many runs.
    assert (np.abs(lengths.mean(axis=0) - steps) < 4 * np.sqrt(2 / 500) * lengths.std(axis=0)).all()


def test_the_bonus_finds_a_shortcut_that_opens():
    before, after = (tdlab.load("dyna-maze", layout="shortcut", changed=flag) for flag in (False, True))
    best = [tdlab.solve(maze).value for maze in (before, after)]
    assert best == pytest.approx([0.95**15, 0.95**9])
    for bonus in (0, 1e-3):
        agent = tdlab.DynaQ(planning=50, bonus=bonus, forgetting=1, alpha=1, epsilon=0.1)
        result = tdlab.train(before, agent, steps=3000, runs=9, seed=0)
        result = tdlab.resume(result, problem=after, allow_changes=True, steps=6000)
        beats_the_long_way = np.nanmin(result.lengths[:, -30:], axis=1) < 16
        assert (beats_the_long_way == bool(bonus)).all()


def test_it_is_right_on_a_stochastic_problem_where_the_books_model_is_not(tmp_path):
    walk = tdlab.load("random-walk", states=5)
    agents = [tdlab.DynaQ(planning=20, alpha=0.01, epsilon=0, forgetting=share) for share in (0, 1)]
    ours, books = (tdlab.train(walk, agent, steps=5000, runs=20, seed=0) for agent in agents)
    assert ours.errors(tdlab.solve(walk), "rms").mean() < books.errors(tdlab.solve(walk), "rms").mean() / 2

    tdlab.train(walk, agents[0], steps=2000, runs=20, seed=0).save(tmp_path / "saved")
    np.testing.assert_array_equal(tdlab.resume(tmp_path / "saved", steps=5000).q, ours.q)


def test_continuous_observations_are_refused():
    with pytest.raises(tdlab.InputError, match="continuous"):
        tdlab.train("mountain-car", tdlab.DynaQ(alpha=0.1), episodes=1)
