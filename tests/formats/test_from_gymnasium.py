import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.spaces import Discrete

from tdlab.errors import InputError
from tdlab.formats.loading import load
from tdlab.problems.live_environment import Box, Live
from tdlab.problems.model import Model
from tests.experiments.cliffs import Corridor
from tests.problems.naive import best_value, outcomes_of, same_table


def lake(**options):
    return gymnasium.make("FrozenLake-v1", **options)


class Coin(gymnasium.Env):
    """Its table says that a fair coin pays 1 for heads. The options say what really happens."""

    def __init__(self, heads=0.5, prize=1, first=5, cut=False, mask=(1, 1)):
        self.observation_space, self.action_space = Discrete(2, start=5), Discrete(2, start=-1)
        toss = [(0.5, 5, 0, False), (0.5, 6, 1, True)]
        self.P = {state: {-1: toss, 0: toss} for state in (5, 6)}
        self.initial_state_distrib = [1, 0]
        self.heads, self.prize, self.first, self.cut, self.mask = heads, prize, first, cut, mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.first, {"action_mask": self.mask}

    def step(self, action):
        heads = self.np_random.random() < self.heads
        return 5 + heads, self.prize * heads, heads, self.cut, {}


@pytest.mark.parametrize(
    ("env_id", "gamma", "epsilon", "value", "limit"),
    [
        ("CliffWalkingSlippery-v1", 1, 0.1, -108.50497123, None),
        ("FrozenLake-v1", None, 0, 0.54202593, 100),
        ("FrozenLake-v1", None, 0.1, 0.30869142, 100),
        ("Taxi-v4", None, 0, 6.32746432, 200),
        ("Taxi-v4", None, 0.1, 1.01797204, 200),
    ],
)
def test_tables_have_their_known_values(env_id, gamma, epsilon, value, limit):
    model = load(env_id, gamma)
    assert best_value(model, epsilon) == pytest.approx(value, abs=1e-7)
    assert (model.name, model.time_limit, model.actions) == (env_id, limit, range(model.n_actions))
    assert "own table is used" in model.notes[0]


@pytest.mark.parametrize(
    "source", [lake, lake(), FrozenLakeEnv, "FrozenLake", wrappers.RecordEpisodeStatistics(lake())]
)
def test_every_way_to_name_an_environment_gives_its_table(source):
    assert same_table(load(source), load("FrozenLake-v1"))


def test_options_reach_the_environment():
    model = load("FrozenLake-v1", desc=["SH", "FG"], is_slippery=False, max_episode_steps=9)
    assert (best_value(model), model.time_limit) == (0.99, 9)
    assert model.grid.hazards.tolist() == [[False, True], [False, False]]
    for action, (down, right) in enumerate(model.grid.moves):
        ((landing, _, _),) = outcomes_of(model, 0, action)
        assert landing == model.grid.states[max(down, 0), max(right, 0)]
    assert best_value(load("Taxi-v4", is_rainy=True)) < best_value(load("Taxi-v4"))


@pytest.mark.parametrize(
    ("env", "limit"),
    [
        (wrappers.TimeLimit(lake(), 7), 7),
        (wrappers.TimeLimit(lake(), 500), 100),
        (wrappers.TimeLimit(FrozenLakeEnv(), 7), 7),
        (lake().unwrapped, None),
    ],
)
def test_the_tightest_time_limit_holds(env, limit):
    assert load(env).time_limit == load(env, live=True).time_limit == limit


class OwnStep(FrozenLakeEnv):
    def step(self, action):
        return super().step(3 - action)


class OwnReset(FrozenLakeEnv):
    def reset(self, **options):
        super().reset(**options)
        self.s = 14
        return 14, {}


class OwnLimit(wrappers.TimeLimit):
    def step(self, action):
        return *super().step(action)[:2], True, False, {}


def patched(layer):
    env = lake()
    target = env if layer == "wrapper" else env.unwrapped
    target.step = lambda action: (0, 1.0, True, False, {})
    return env


def new_lake_each_time():
    maps = iter([["SG"], ["SFG"]])
    return lambda: lake(desc=next(maps))


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        (wrappers.TransformReward(lake(), lambda reward: -reward), {}, "TransformReward"),
        (wrappers.TransformReward(lake(), lambda reward: -reward), {"trust_table": True}, "TransformReward"),
        (wrappers.TransformAction(lake(), lambda action: 3 - action, None), {}, "TransformAction"),
        (wrappers.TransformObservation(lake(), lambda cell: cell // 4, Discrete(4)), {}, "Observation"),
        (wrappers.TimeLimit(wrappers.Autoreset(lake()), 5), {}, "Autoreset"),
        (OwnLimit(lake(), 5), {}, "OwnLimit"),
        (patched("wrapper"), {}, "TimeLimit"),
        (patched("bare"), {}, "step or reset of its own"),
        (OwnStep, {}, "step or reset of its own"),
        (OwnReset, {}, "step or reset of its own"),
        (Coin, {"prize": 2}, "step or reset of its own"),
        (new_lake_each_time(), {}, "differs from one copy to the next"),
        ("Taxi-v4", {"fickle_passenger": True}, "fickle"),
        ("Taxi-v4", {"fickle_passenger": True, "trust_table": True}, "fickle"),
        ("Taxi-v4", {"live": True}, "live=True"),
        (Corridor, {}, "no table"),
    ],
)
def test_a_table_that_may_be_false_is_not_used(source, options, reason):
    problem = load(source, **options)
    assert isinstance(problem, Live)
    assert reason in problem.notes[0]


def test_a_subclass_that_only_edits_the_table_keeps_it():
    class Generous(FrozenLakeEnv):
        def __init__(self):
            super().__init__()
            self.P[0][0] = [(1.0, 15, 7, True)]

    assert best_value(load(Generous)) == 7


def test_a_trusted_table_is_used_in_the_environments_own_terms():
    model = load(Coin, trust_table=True)
    assert isinstance(model, Model)
    assert outcomes_of(model, 5, -1) == {(5, 0, False): 0.5, (6, 1, True): 0.5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": 0.6}, "where the table has a probability of 0.5"),
        ({"prize": 2}, "with reward 2 .* probability of 0;"),
        ({"first": 6}, "reset gave state 6"),
        ({"cut": True}, "cut an episode short"),
        ({"mask": (1, 0)}, "action mask"),
        ({"first": 9}, "no observation 9"),
    ],
)
def test_a_trusted_table_is_still_tested(options, message):
    with pytest.raises(InputError, match=message):
        load(Coin, trust_table=True, **options)


def test_taxis_mask_is_advice_on_both_paths():
    assert load("Taxi-v4").legal.all()
    assert not load("Taxi-v4", live=True).action_mask
    assert load("Taxi-v4", live=True, action_mask=True).action_mask
    taxi = gymnasium.make("Taxi-v4").unwrapped
    assert np.array_equal(load("Taxi-v4", action_mask=True).legal, list(map(taxi.action_mask, range(500))))
    assert load(Coin).action_mask


def test_live_problems_know_their_spaces():
    blackjack = load("Blackjack-v1", gamma=1, live=True)
    assert (blackjack.n_observations, blackjack.n_actions, blackjack.gamma) == (32 * 11 * 2, 2, 1)
    assert blackjack.make().reset(seed=0)[0] in blackjack.observations
    assert isinstance(load("MountainCar-v0").observations, Box)


def test_ids_and_classes_give_fresh_environments_even_after_pickling():
    for problem in (load("Blackjack-v1", natural=True, live=True), load(Coin, prize=3)):
        copy = pickle.loads(pickle.dumps(problem))
        assert not copy.shared
        assert copy.make() is not copy.make()
    assert copy.make().prize == 3


def test_the_users_own_object_is_shared_and_left_open():
    env = Coin()
    env.close = lambda: pytest.fail("closed")
    for problem in (load(env), load(lambda: env)):
        assert problem.shared
        assert problem.make() is env


def test_environments_made_for_a_look_are_closed():
    open_ones = set()

    def make():
        env = Coin()
        open_ones.add(env)
        env.close = lambda: open_ones.remove(env)
        return env

    load(make)
    assert not open_ones


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("Taxi-v3", {}, "does not have Taxi-v3; use Taxi-v4"),
        ("CliffWalking-v0", {}, "use CliffWalking-v1"),
        ("taxi", {}, "did you mean 'Taxi-v4'"),
        ("frozenlake-v1", {}, "did you mean 'FrozenLake-v1'"),
        ("no_such_module:Thing-v0", {}, "No module named 'no_such_module'"),
        ("FrozenLake-v1", {"slippery": False}, "no option 'slippery' .did you mean 'is_slippery'"),
        ("FrozenLake-v1", {"is_slippery": "false"}, "is_slippery is 'false'"),
        ("FrozenLake-v1", {"map_name": "5x5"}, "KeyError.*5x5"),
        ("Pendulum-v1", {}, "Pendulum-v1: the actions are continuous"),
        (lake(), {"is_slippery": False}, "already made has no option 'is_slippery'"),
        (Coin, {"price": 2}, "did you mean 'prize'"),
        (gymnasium.Env, {}, "has no observation_space"),
        (gymnasium.make_vec("FrozenLake-v1", 2), {}, "vector of environments"),
        (lambda: 1 / 0, {}, "ZeroDivisionError at test_from_gymnasium.py, line"),
        (lambda: None, {}, "gave None"),
    ],
)
def test_clear_errors(source, options, message):
    with pytest.raises(InputError, match=message):
        load(source, **options)
