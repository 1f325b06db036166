"""Users' methods, written with the usual habits of Python and NumPy."""

import numpy as np
import pytest

import tdlab

RATES = {"alpha": 0.5, "epsilon": 0.3}
# Each state has one illegal action. All values are negative, so that a 0 for it would win.
MASKED = tdlab.load(
    {
        "a": {"x": [(0.5, "a", -1), (0.5, "b", -2)], "y": [(1, "c", -1)]},
        "b": {"y": [(1, "a", -1)], "z": [(1, "c", -3)]},
        "c": {"x": [(1, "a", -1, True)], "z": [(1, "b", -1)]},
    },
    gamma=0.9,
    start="a",
)


def learned(agent, compiled=False):
    return tdlab.train(MASKED, agent, steps=100, seed=0, compiled=compiled).q


@pytest.mark.parametrize("compiled", [False, True])
def test_rows_constants_and_loops_over_actions(compiled):
    class ByHand(tdlab.Agent):
        DECAY = 0.8
        WEIGHTS = np.ones(3)
        e = tdlab.Array("states", "actions")

        def update(self, q, step):
            best = max([q[step.next_state, action] for action in range(q.shape[1])])
            delta = step.reward + step.gamma * best - q[step.state, step.action]
            self.e[step.state, step.action] += 1
            for state in range(q.shape[0]):
                q[state] += step.alpha * delta * self.e[state] * self.WEIGHTS
                q[state, :] = q[state, :]
            self.e[:] *= step.gamma * self.DECAY

        def end_episode(self, q):
            self.e[:] = 0

    class Naive(tdlab.Sarsa):
        def bootstrap(self, values, probabilities, action):
            return values.max()

    expected = learned(Naive(lam=0.8, trace="accumulating", **RATES))
    np.testing.assert_allclose(learned(ByHand(**RATES), compiled), expected)


def test_mixins_bring_their_settings_and_no_fixed_point():
    class Greedy:
        scale: float = 2

        def bootstrap(self, values, probabilities, action):
            return self.scale * values.max()

    class Slow(tdlab.Sarsa):
        alpha: float = 0.1

    class Both(Greedy, Slow):
        pass

    assert Both.converges_to is None
    assert Slow.converges_to == "on-policy"
    expected = learned(tdlab.QLearning(alpha=0.1, epsilon=0.3))
    np.testing.assert_array_equal(learned(Both(scale=1, epsilon=0.3)), expected)
    with pytest.raises(tdlab.InputError, match="list that base first"):
        type("Late", (tdlab.Sarsa, Greedy), {})


def test_a_subclass_need_not_call_its_parents_helpers():
    class Parent(tdlab.Sarsa):
        def half(self, value):
            return value / 2

        def bootstrap(self, values, probabilities, action):
            return self.half(values[action])

    class Child(Parent):
        def bootstrap(self, values, probabilities, action):
            return values.max()

    np.testing.assert_array_equal(learned(Child(**RATES)), learned(tdlab.QLearning(**RATES)))


def test_assigning_to_a_class_after_its_first_use_takes_effect():
    class Mine(tdlab.Sarsa):
        SCALE = 0.5

        def bootstrap(self, values, probabilities, action):
            return self.SCALE * values[action]

    first = Mine(**RATES).fingerprint()
    Mine.SCALE = 1.0
    assert Mine(**RATES).fingerprint() != first
    np.testing.assert_array_equal(learned(Mine(**RATES)), learned(tdlab.Sarsa(**RATES)))
    Mine.bootstrap = lambda self, values, probabilities, action: values.max()
    np.testing.assert_array_equal(learned(Mine(**RATES)), learned(tdlab.QLearning(**RATES)))
