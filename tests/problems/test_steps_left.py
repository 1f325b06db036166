import gymnasium
import numpy as np
import pytest

import tdlab
from tdlab.errors import InputError
from tdlab.exact.backward_induction import best_plan
from tests.exact.small_models import random_mdp


def grow_or_sell(state, action):
    """Each step of growing adds one to the price, so the best is to sell at the last step."""
    return (min(state + 1, 5), 0.0, False) if action == 0 else (state, 1.0 * state, True)


class Orchard(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(6), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.size = 0
        return 0, {}

    def step(self, action):
        self.size, reward, terminated = grow_or_sell(self.size, action)
        return self.size, reward, terminated, False, {}


def in_an_array(state, action, rng):
    size, reward, terminated = grow_or_sell(state[0, 0], action)
    return np.full((1, 1), size), reward, terminated


SPACES = {"observations": 6, "actions": 2, "gamma": 1}
ORCHARDS = {
    "model": lambda: {s: {a: [(1, *grow_or_sell(s, a))] for a in range(2)} for s in range(6)},
    "live": lambda: Orchard,
    "simulator": lambda: tdlab.Simulator(
        lambda: np.zeros((1, 1), np.int64), in_an_array, observe=lambda state: state[0, 0], **SPACES
    ),
}


@pytest.mark.parametrize("kind", ORCHARDS)
def test_the_count_is_seen_and_ends_the_episode(kind):
    problem = tdlab.load(ORCHARDS[kind](), 1, steps_left=4)
    assert problem.observations[-6] == (4, 0)
    assert tdlab.evaluate(problem, lambda seen: int(seen[0] == 1), episodes=2).value == 3
    never_selling = tdlab.evaluate(problem, lambda seen: 0, episodes=2)
    assert (never_selling.value, never_selling.ending_chance) == (0, 1)


def test_an_agent_learns_to_wait_until_the_last_step():
    agent = tdlab.Sarsa(alpha=0.5, epsilon=0.5, compiled=False)
    result = tdlab.train(tdlab.load(Orchard, 1, steps_left=4), agent, episodes=400, seed=0)
    assert [result.policy().act((4 - size, size)) for size in (0, 1, 3)] == [0, 0, 1]


def test_continuous_observations_get_one_more_number():
    problem = tdlab.load("MountainCar-v0", live=True, steps_left=3)
    with problem.open(0, 0, 0) as env:
        seen, steps = env.reset(0)[0], [env.step(0) for _ in range(3)]
    assert (seen.shape, seen[0], problem.observations.high[0]) == ((3,), 3, 3)
    assert [step[2] for step in steps] == [False, False, True]


@pytest.mark.parametrize("seed", range(10))
def test_its_optimum_is_that_of_backward_induction(seed):
    model = random_mdp(seed, [1, 0.9][seed % 2])
    for epsilon in 0, 0.2:
        found = tdlab.solve(tdlab.load(model, steps_left=6), epsilon)
        plan = best_plan(model, 6, epsilon).policy
        assert found.q == pytest.approx(np.concatenate(plan.q[::-1]), nan_ok=True)


def test_hidden_state_stays_hidden():
    tiger = tdlab.load("tiger", 1, steps_left=3)
    assert (tiger.hidden, tiger.starts_unseen) == (True, tdlab.load("tiger").starts_unseen)
    assert tdlab.evaluate(tiger, lambda seen: "listen").value == pytest.approx(-3)


@pytest.mark.parametrize(
    ("source", "steps", "message"),
    [
        ("tiny", 0, "steps_left is 0"),
        ("Taxi-v4", 201, "at 200 steps"),
        ("tiny", 10**8, "more than 2,000,000"),
    ],
)
def test_bad_counts(source, steps, message):
    with pytest.raises(InputError, match=message):
        tdlab.load(source, steps_left=steps)
