"""Environments as people write them: with their own generators, their own masks, and old habits."""

import itertools
import pickle
import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import tdlab
from tdlab import InputError
from tdlab.cli import run
from tests.experiments.cliffs import Corridor

AGENT = tdlab.Sarsa(alpha=0.5, epsilon=0.5)
SHARED = np.random.default_rng(1)


class Bandit(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay(action), True, False, {}

    def pay(self, action):
        return float(np.sum(action))


class Noisy(Bandit):
    def __init__(self, source):
        self.source, self.fixed, self.legacy = source, np.random.default_rng(0), np.random.RandomState(0)

    def pay(self, action):
        return {
            "random": lambda: random.gauss(0, 1),
            "numpy": lambda: np.random.normal(),  # noqa: NPY002
            "global": lambda: SHARED.normal(),
            "attribute": lambda: self.fixed.normal() + self.legacy.normal(),
            "new": lambda: np.random.default_rng().normal(),
            "never seeded": lambda: self.np_random.normal(),
            "space": lambda: sum(self.action_space.sample() / 2**bit for bit in range(30)),
        }[self.source]()


def generators():
    return pickle.dumps((random.getstate(), np.random.get_state(), SHARED))  # noqa: NPY002


@pytest.mark.parametrize("source", ["random", "numpy", "global", "attribute", "new", "never seeded", "space"])
def test_runs_are_independent_and_repeatable_and_leave_the_generators_alone(source):
    before, one_object = generators(), Noisy(source)
    for env in (lambda: Noisy(source), one_object):
        first, again = (tdlab.train(env, AGENT, episodes=3, runs=runs, seed=0).returns for runs in (4, 2))
        assert len(np.unique(first)) == first.size
        assert (first[:2] == again).all()
        assert len({tdlab.evaluate(env, lambda _: 0, episodes=2, seed=0).value for _ in range(2)}) == 1
    assert generators() == before
    assert np.random.default_rng().random() != np.random.default_rng().random()


def test_a_random_map_is_one_named_draw():
    lake, again, other = (tdlab.load("FrozenLake-v1", map_name=None, **o) for o in ({}, {}, {"env_seed": 1}))
    assert (lake.grid.hazards == again.grid.hazards).all()
    assert (lake.grid.hazards != other.grid.hazards).any()
    rows = lake.notes[-1].split("the map ")[1].split(";")[0].split("/")
    assert (tdlab.load("FrozenLake-v1", desc=rows).grid.hazards == lake.grid.hazards).all()
    with tdlab.load("FrozenLake-v1", map_name=None, live=True).open(5, 3, 0) as stepping:
        assert ((stepping._env.unwrapped.desc == b"H") == lake.grid.hazards).all()


@pytest.mark.parametrize("counts", [False, True], ids=["at random", "in turn"])
def test_each_run_is_scored_where_it_learned(counts):
    turns = itertools.cycle([0, 1, 1])

    def make():
        good = next(turns) if counts else random.randrange(2)
        return gym.wrappers.TransformReward(Bandit(), lambda action: action == good)

    result = tdlab.train(make, AGENT, episodes=40, runs=10, seed=0)
    assert len(set(result.q[:, 0].argmax(axis=1))) == 2
    assert (result.scores() == 1).all()


def test_a_rare_variant_is_not_taken_for_the_table():
    def make():
        return gym.make("FrozenLake-v1", is_slippery=random.random() < 0.999)

    def seeds_itself():
        random.seed(0)
        env = make()
        env.reset()
        return env

    assert "differs from one copy to the next" in tdlab.load(make).notes[0]
    assert isinstance(tdlab.load(make, env_seed=0), tdlab.Model)
    assert isinstance(tdlab.load(seeds_itself), tdlab.Model)


@pytest.mark.parametrize("kind", [FrozenLakeEnv, gym.wrappers.TimeLimit])
def test_a_step_patched_on_the_class_is_stepped(monkeypatch, kind):
    original = kind.step
    monkeypatch.setattr(kind, "step", lambda self, action: original(self, 0))
    assert "stepped live" in tdlab.load("FrozenLake-v1").notes[0]


def test_resume_refuses_another_environment(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lake = ["FrozenLake-v1", "--live"]
    options = ["--alpha", "0.5", "--epsilon", "0.5", "--steps", "20", "--runs", "1", "--save", "a.tdlab"]
    assert run(["train", *lake, "-o", "is_slippery=False", *options]) == 0
    saved, resume = Path("a.tdlab").read_bytes(), ["resume", "a.tdlab", "--overwrite", "--problem", *lake]
    assert run([*resume, "--steps", "30"]) == 2
    assert "option is_slippery" in capsys.readouterr().err
    assert Path("a.tdlab").read_bytes() == saved
    assert run([*resume, "--steps", "30", "-o", "is_slippery=False"]) == 0
    assert run([*resume, "--steps", "40", "--allow-changes"]) == 0


def test_an_object_is_known_by_its_settings_and_not_by_its_state():
    corridor = Corridor()
    result = tdlab.train(corridor, AGENT, steps=20, seed=0)
    for same in (corridor, Corridor, lambda: Corridor(1.0)):
        assert tdlab.resume(result, steps=30, problem=same).steps == 30
    corridor.prize = 2.0
    with pytest.raises(InputError, match=r"differs .* in: Corridor.prize;"):
        tdlab.resume(result, steps=30, problem=corridor)
    first_release = Path(__file__).parents[1] / "experiments" / "format_1" / "live.tdlab"
    assert tdlab.resume(first_release, episodes=7, problem=Corridor).episodes == 7


class MaskMethod(Bandit):
    def action_masks(self):
        return [True, False]


class EndToEnd(Bandit):
    def __init__(self, space, mask):
        self.action_space, self.mask = space, mask

    def reset(self, seed=None, options=None):
        return 0, {"action_mask": self.mask}


class EndToEndMethod(Bandit):
    def __init__(self, space, mask):
        self.action_space, self.action_masks = space, lambda: mask


@pytest.mark.parametrize(
    ("env", "legal"),
    [
        (gym.wrappers.TimeLimit(MaskMethod(), 5), [0]),
        (EndToEndMethod(gym.spaces.MultiDiscrete([2, 2]), np.array([1, 0, 1, 1], np.int8)), [0, 1]),
        (EndToEnd(gym.spaces.MultiDiscrete([2, 2]), np.array([[1, 0], [1, 1]])), [0, 2, 3]),
        (EndToEnd(gym.spaces.MultiDiscrete([2, 3]), [0, 1, 1, 0, 1]), [3, 5]),
        (EndToEnd(gym.spaces.MultiDiscrete([2, 3]), [0, 1, 1, 0, 1, 0]), [1, 2, 4]),
        (EndToEnd(gym.spaces.MultiDiscrete([2, 3]), (np.array([0, 1]), np.array([1, 0, 1]))), [3, 5]),
        (EndToEndMethod(gym.spaces.MultiBinary(2), [True, True, False, True]), [1, 3]),
    ],
)
def test_masks_are_kept_to(env, legal):
    assert tdlab.train(env, AGENT, episodes=100, seed=0).visits[0, 0].nonzero()[0].tolist() == legal


def test_a_mask_that_could_be_read_in_two_ways_is_refused():
    with pytest.raises(InputError, match=r"could be one for each action.*shape \(2, 2\)"):
        tdlab.train(EndToEnd(gym.spaces.MultiDiscrete([2, 2]), [1, 0, 1, 1]), AGENT, episodes=1, seed=0)


def old(**methods):
    return type("Old", (Bandit,), methods)()


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: gym.wrappers.TransformReward(env, abs)])
@pytest.mark.parametrize(
    ("env", "message"),
    [
        (old(reset=lambda self, **_: np.array([0, 1])), r"reset must return \(observation, info\)"),
        (old(reset=lambda self: 0), "reset must take `seed"),
        (old(step=lambda self, action: (0, 1.0, True, {})), "step must return five values"),
    ],
)
def test_the_old_forms_get_the_remedy(env, message, wrap):
    with pytest.raises(InputError, match=f"{message}.* old Gym"):
        tdlab.train(wrap(env), AGENT, episodes=1)
    with pytest.raises(InputError, match=message):
        tdlab.evaluate(wrap(env), lambda _: 0)
