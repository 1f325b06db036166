from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tdlab.errors import InputError
from tdlab.formats.gym.to_gymnasium import to_gymnasium
from tdlab.formats.gym.verify_table import disagreement
from tdlab.formats.loading import load
from tdlab.problems.live_environment import Live
from tests.problems.naive import same_table

MASKED = {"a": {"stay": [(1, "a", 1)], "go": [(1, "b", 2)]}, "b": {"go": [(1, "a", 3)]}}
PROBLEMS = {
    "noise": lambda: load("tiny", noise=1),
    "slip": lambda: load("cliff-walking", slip=0.3),
    "limit": lambda: load("FrozenLake-v1"),
    "masks": lambda: load(MASKED, 0.5, start="b"),
    "sensor": lambda: load("sutton-maze"),
    "blind start": lambda: load("tiger"),
    "one state": lambda: load({0: {0: [(1, 0, 0)]}}, 1),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", PROBLEMS)
def test_it_passes_gymnasiums_check_and_loads_back(kind):
    model = PROBLEMS[kind]()
    env = to_gymnasium(model)
    check_env(env)
    back = load(env)
    assert same_table(back, model)
    assert (back.name, back.gamma, back.time_limit) == (model.name, model.gamma, model.time_limit)
    assert env.reset(seed=0)[0] in back.observations
    assert all(action in env.action_space for action in back.actions)


@pytest.mark.parametrize("kind", ["slip", "limit", "masks"])
def test_it_samples_the_table(kind):
    env = to_gymnasium(PROBLEMS[kind]())
    assert disagreement(env, load(env)) is None


def test_reward_noise_has_the_stated_spread():
    env, count = to_gymnasium(load("tiny", noise=2)), 4000
    env.reset(seed=0)
    rewards = np.array([env.step(step % 2)[1] for step in range(count)])
    assert abs(rewards.mean()) < 4 * 2 / np.sqrt(count)
    assert abs(rewards.std() - 2) < 4 * 2 / np.sqrt(2 * count)


def test_the_state_stays_hidden_and_the_first_observation_is_empty():
    model = load("tiger")
    env = to_gymnasium(model)
    observation, info = env.reset(seed=0)
    assert observation == model.n_observations == env.observation_space.n - 1
    assert list(info) == ["action_mask"]
    assert env.step("listen")[0] < model.n_observations


def test_the_time_limit_truncates_each_episode():
    env = to_gymnasium(replace(load("cliff-walking"), time_limit=3))
    for _ in range(2):
        env.reset()
        assert [env.step("left")[2:4] for _ in range(3)] == [(False, False)] * 2 + [(False, True)]


def test_an_illegal_action_gains_nothing_and_is_flagged():
    env = to_gymnasium(PROBLEMS["masks"]())
    assert env.reset()[1]["action_mask"].tolist() == [0, 1]
    observation, reward, _, _, info = env.step(0)
    assert (observation, reward, info["illegal_action"]) == (0, 3, True)
    assert not env.step(0)[4]["illegal_action"]
    assert isinstance(load(env, action_mask=False), Live)


def test_misuse_is_refused():
    env = to_gymnasium(load("tiny"))
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    with pytest.raises(InputError, match="no action -1"):
        env.step(-1)


def test_a_wrapped_model_is_stepped_live_and_a_live_problem_gives_its_own_environment():
    env = gymnasium.wrappers.TransformReward(to_gymnasium(load("tiny")), abs)
    problem = load(env)
    assert problem.gamma == 0.9
    assert to_gymnasium(problem) is env
