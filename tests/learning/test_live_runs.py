"""Environments stepped live are learned as they really behave."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TransformObservation, TransformReward

import tdlab
from tdlab import InputError, QLearning, Sarsa
from tdlab.cli import run

EXACT = QLearning(alpha=1, epsilon=0.5, gamma=1)


def test_a_reward_wrapper_is_learned():
    env = TransformReward(gym.make("CliffWalking-v1"), lambda reward: 2 * reward)
    result = tdlab.train(env, EXACT, steps=20_000, seed=0)
    assert result.q[0, 36].max() == -26
    assert result.scores("return") == -26


def test_an_observation_wrapper_is_learned():
    env = TransformObservation(
        gym.make("CliffWalking-v1"), lambda state: 147 - state, gym.spaces.Discrete(48, start=100)
    )
    result = tdlab.train(env, EXACT, steps=20_000, seed=0)
    assert result.q[0, 47 - 36].max() == -13
    played = tdlab.evaluate(env, result.policy(), gamma=1, episodes=5, seed=0)
    assert (played.value, played.interval, played.ending_chance) == (-13, (-13, -13), 1)
    assert "fresh episodes" in repr(played)


def differ(one, other):
    """How many standard errors apart two means are."""
    return (one.mean() - other.mean()) / np.sqrt(one.var(ddof=1) / len(one) + other.var(ddof=1) / len(other))


def test_fickle_taxi_is_learned_as_it_behaves_and_not_as_its_table_says():
    fickle, table = tdlab.load("Taxi-v4", fickle_passenger=True), tdlab.load("Taxi-v4")
    best = tdlab.solve(table)
    agent = Sarsa(alpha=0.01, epsilon=0, initial_q=best.q)
    learned = tdlab.train(fickle, agent, episodes=1500, seed=0)
    by_table = tdlab.train(table, agent, episodes=1500, seed=0)
    assert np.abs(by_table.q[0] - best.q).max() < 1e-9
    assert (learned.q[0] - best.q).min() < -0.1
    assert (
        abs(differ(learned.returns[0], tdlab.evaluate(fickle, best.policy, episodes=1500, seed=0).returns))
        < 4
    )


def test_live_and_compiled_training_agree_on_taxi():
    agent = Sarsa(alpha=0.5, epsilon=0.1)
    live = tdlab.train(tdlab.load("Taxi-v4", live=True), agent, episodes=300, runs=6, seed=0)
    compiled = tdlab.train("Taxi-v4", agent, episodes=300, runs=600, seed=0)
    for name in ("returns", "discounted_returns", "lengths"):
        for part in (slice(150), slice(150, 300)):
            ours, theirs = (getattr(result, name)[:, part].mean(axis=1) for result in (live, compiled))
            assert abs(ours.mean() - theirs.mean()) < 4 * theirs.std() * np.sqrt(1 / 6 + 1 / 600)


class Cue(gym.Env):
    """Shows a cue, then a blank; the action that repeats the cue pays. The third action is masked."""

    observation_space = gym.spaces.MultiDiscrete([3], start=[1])
    action_space = gym.spaces.Discrete(3)
    fault = None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.waited = self.np_random.integers(2), False
        return np.array([self.cue + 1]), {"action_mask": np.array([1, 1, 0], np.int8)}

    def step(self, action):
        assert action != 2
        if self.fault == "raise":
            raise KeyError("fuel")
        ends, self.waited = self.waited, True
        reward = np.nan if self.fault == "reward" else float(ends and action == self.cue)
        seen = np.array([9 if self.fault == "observation" else 3])
        return seen, reward, ends, False, {"action_mask": np.array([1, 1, 0], np.int8)}


def test_masks_memory_and_many_runs_from_a_class():
    results = [tdlab.train(Cue, Sarsa(memory=memory), episodes=400, runs=3, seed=0) for memory in (1, 2, 2)]
    assert (results[0].scores("return") < 0.5 + 4 * 0.05).all()
    assert (results[1].scores("return") == 1).all()
    assert np.isnan(results[0].q[:, :, 2]).all()
    np.testing.assert_array_equal(results[1].q, results[2].q)
    np.testing.assert_array_equal(
        results[1].q[0], tdlab.train(Cue, Sarsa(memory=2), episodes=400, seed=0).q[0]
    )


def test_live_budgets_checkpoints_and_resuming(tmp_path):
    result = tdlab.train(Cue, Sarsa(alpha=0.1, epsilon=0.1), steps=101, runs=2, seed=0, checkpoints=4)
    assert result.steps.tolist() == [101, 101]
    np.testing.assert_array_equal(result.checkpoints.values[:, -1], result.q)
    result.save(tmp_path / "cue.tdlab")
    with pytest.raises(InputError, match="give the problem again"):
        tdlab.resume(tmp_path / "cue.tdlab", steps=300)
    assert tdlab.resume(tmp_path / "cue.tdlab", steps=300, problem=Cue).steps.tolist() == [300, 300]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"step 1, raised KeyError at test_live_runs.py, line \d+: 'fuel'"),
        ("reward", "step 1: the reward is nan"),
        ("observation", r"step 1: there is no observation \(9\)"),
    ],
)
def test_a_faulty_environment_is_named_with_its_step(fault, message):
    env = Cue()
    env.fault = fault
    with pytest.raises(InputError, match=message):
        tdlab.train(env, episodes=3)


class Walk(gym.Env):
    """Four steps to the end, where the only reward is. `stop` is raised once, at the step `at`."""

    observation_space = gym.spaces.Box(0, 4, (1,), float)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, stop=None, at=0):
        self.stop, self.left = stop, at

    def reset(self, *, seed=None, options=None):
        self.place = 0.0
        return np.array([self.place]), {}

    def step(self, action):
        self.left -= 1
        if self.left == 0:
            raise self.stop
        self.place += 1
        return np.array([self.place]), float(self.place == 4), self.place == 4, False, {}


def test_tiles_are_scored_truly_where_the_first_rewards_are_zero():
    result = tdlab.train(Walk, episodes=20, seed=0)
    assert result.scores() == pytest.approx(0.99**3)
    assert not result.rollouts().diverged.any()


@pytest.mark.parametrize("stop", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("budget", [{"episodes": 3}, {"steps": 14}])
def test_a_stopped_run_keeps_its_work_and_drops_only_the_unfinished_episode(stop, budget):
    with pytest.raises((tdlab.Interrupted, InputError)) as caught:
        tdlab.train(Walk(stop, at=11), Sarsa(lam=0.5), seed=0, checkpoints=3, **budget)
    partial = caught.value.result
    resumed = tdlab.resume(partial)
    assert (partial.steps[0], resumed.steps[0], resumed.episodes[0]) == (10, 14, 3)
    assert not resumed.cut_episodes.any()
    assert resumed.lengths[~np.isnan(resumed.lengths)].tolist() == [4, 4, 4]
    np.testing.assert_array_equal(resumed.checkpoints.values[:, :2], partial.checkpoints.values[:, :2])
    np.testing.assert_array_equal(resumed.checkpoints.values[:, 2], resumed.weights)


def test_the_command_saves_the_work_when_an_environment_fails_late(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "late.py").write_text(f"from {__name__} import Walk\nwalk = Walk(OSError, at=12_001)")
    assert run(["train", "late.py:walk", "--steps", "20000", "--alpha", "0.1"]) == 2
    assert "step 12,001, raised OSError" in capsys.readouterr().err
    assert tdlab.Result.load("interrupted.tdlab").steps[0] == 12_000


def test_the_limit_that_is_reported_is_the_one_that_cut():
    result = tdlab.train(gym.wrappers.TimeLimit(Walk(), 3), episodes=2, max_steps=50, seed=0)
    assert "2 of 2 episodes were cut by a time limit (3 steps)." in result.notes


class OneOfTwo(gym.Env):
    """Pays for the action that its mask forbids, and cuts its own episodes."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, mask=(1, 0)):
        self.info = {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        return 0, float(action), False, True, self.info


@pytest.mark.parametrize("mask", [[1, 0], np.array([1, 0]), np.array([1.0, 0.0])], ids=repr)
def test_a_mask_of_two_numbers_is_a_mask(mask):
    result = tdlab.train(OneOfTwo(mask), episodes=50, seed=0)
    assert result.visits.tolist() == [[[50, 0]]]
    assert tdlab.evaluate(OneOfTwo(mask), [[0.5, 0.5]], episodes=50).value == 0


def test_an_environment_s_own_cuts_are_not_put_down_to_the_time_limit():
    assert "3 of 3 episodes were cut by the environment" in tdlab.train(OneOfTwo(), episodes=3).notes[-1]


def test_a_policy_for_another_problem_is_not_played():
    policy = tdlab.solve("CliffWalking-v1").policy
    with pytest.raises(InputError, match="for 48 observations and FrozenLake-v1 has 16"):
        tdlab.evaluate(tdlab.load("FrozenLake-v1", live=True), policy)
    with pytest.raises(InputError, match="only one has continuous observations"):
        tdlab.evaluate("CartPole-v1", policy)


class RandomMask(OneOfTwo):
    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        return 0, {"action_mask": np.arange(2) == self.np_random.integers(2)}

    def step(self, action):
        return 0, 1.0, True, False, {}


def test_the_masks_that_one_run_saw_do_not_change_another():
    many = tdlab.train(RandomMask, episodes=1, runs=8, seed=0)
    assert np.isnan(many.q).sum(axis=(1, 2)).tolist() == [1] * 8
    assert len(np.unique(np.isnan(many.q), axis=0)) == 2
    np.testing.assert_array_equal(tdlab.train(RandomMask, episodes=1, seed=0).q[0], many.q[0])
    np.testing.assert_allclose(many.errors(np.ones((1, 2)), "rms"), 1 - np.nanmax(many.q, axis=(1, 2)))
