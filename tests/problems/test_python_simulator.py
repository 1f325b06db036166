"""Code that does not compile runs as Python, and any observation can be turned into a row."""

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import tdlab
from tdlab import InputError, Simulator
from tdlab.cli import run

AGENT = tdlab.QLearning(alpha=1, epsilon=0.5)
SPACES = {"observations": 4, "actions": ["left", "right"], "gamma": 0.5}
BEST = [0.25, 0.5, 1]
"""The values of the cells before the last, which pays 1."""


def moved(cell, action):
    return max(cell + (1 if action == "right" else -1), 0)


class Corridor:
    def __init__(self, prize=1):
        self.prize = prize

    def reset(self):
        self.cell = 0
        return self.cell

    def step(self, action):
        self.cell = moved(self.cell, action)
        return self.cell, self.prize * (self.cell == 3), self.cell == 3


class OldGym(Corridor):
    def step(self, action):
        return *super().step(action), {}


def with_a_dict(state, action):
    cell = moved(state["cell"], action)
    return {"cell": cell}, cell == 3, cell == 3


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: tdlab.load(Corridor, **SPACES), "keeps its state in an object"),
        (lambda: Simulator(OldGym(), **SPACES), "keeps its state in an object"),
        (lambda: Simulator((one := Corridor()).reset, one.step, **SPACES), "keeps its state in an object"),
        (
            lambda: Simulator(
                lambda: {"cell": 0}, with_a_dict, observe=lambda state: state["cell"], **SPACES
            ),
            "test_python_simulator.py, line",
        ),
    ],
)
def test_it_learns_the_true_values_and_says_why_it_is_not_compiled(make, reason):
    result = tdlab.train(make(), AGENT, episodes=50, seed=0)
    assert result.q[0, :3].max(axis=1).tolist() == BEST
    assert any("runs as Python" in note and reason in note for note in result.notes)
    assert tdlab.resume(result, episodes=51, problem=make()).episodes == 51
    check_env(tdlab.to_gymnasium(make()), skip_render_check=True)


def test_its_random_numbers_follow_the_seed():
    def noisy(cell, action, rng):
        return 0, random.random() + rng.normal(size=2).sum(), True

    problem = Simulator(lambda: 0, noisy, **SPACES)
    first, again = (tdlab.train(problem, AGENT, episodes=3, runs=2, seed=0).returns for _ in range(2))
    assert (first == again).all()
    assert len(np.unique(first)) == 6


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda cell, action: (cell + 1, 0, False), r"observation 4, but .* \(0 to 3\)"),
        (lambda cell, action: (0.5, 0, False), "observation 0.5"),
        (lambda cell, action: (cell, 0), "from every branch"),
        (lambda cell, action: (cell, None, False), "a number as the reward"),
        (lambda cell, action: (cell, 1 / cell, False), "ZeroDivisionError at test_python_simulator.py"),
    ],
)
def test_faults_are_found_at_once(step, message):
    with pytest.raises(InputError, match=message):
        Simulator(lambda: 0, step, compiled=False, **SPACES)


def test_a_plain_class_from_the_command_line(tmp_path, capsys):
    (tmp_path / "hall.py").write_text(f"from {__name__} import Corridor")
    command = ["train", f"{tmp_path}/hall.py:Corridor", "--alpha", "1", "--epsilon", "0.5", "--episodes", "9"]
    assert run(command) == 2
    assert "observations= and actions=" in capsys.readouterr().err
    assert run([*command, "-o", "observations=4", "-o", "actions=['left', 'right']", "-o", "prize=7"]) == 0
    assert "runs as Python" in capsys.readouterr().out


class Pictured(gym.Env):
    """Like MiniGrid, it shows an image and a mission in words."""

    observation_space = gym.spaces.Dict(
        image=gym.spaces.Box(0, 255, (4, 4), np.uint8), mission=gym.spaces.Text(9)
    )
    action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.cell = 0
        return self.seen(), {}

    def step(self, action):
        self.cell = moved(self.cell, SPACES["actions"][action])
        return self.seen(), float(self.cell == 3), self.cell == 3, False, {}

    def seen(self):
        return {"image": np.full((4, 4), self.cell, np.uint8), "mission": "go right"}


@pytest.mark.parametrize(
    "options",
    [
        {"observe": lambda seen: seen["image"][0, 0], "observations": 4},
        {"observe": lambda seen: seen["image"].tobytes()},
        {"observe": lambda seen: seen},
    ],
)
def test_observe_turns_any_observation_into_a_row(options, tmp_path):
    problem = tdlab.load(Pictured, 0.5, **options)
    result = tdlab.train(problem, AGENT, episodes=50, seed=0)
    assert sorted(result.q[0, :3].max(axis=1)) == BEST
    result.save(tmp_path / "saved.tdlab")
    policy = tdlab.Result.load(tmp_path / "saved.tdlab").policy()
    assert tdlab.evaluate(problem, policy, episodes=2).value == 0.25
    assert policy.act(problem.observe(Pictured().reset()[0])) == 1


def test_observe_is_suggested_and_checked():
    with pytest.raises(InputError, match="give load a function observe="):
        tdlab.load(Pictured)
    with pytest.raises(InputError, match="continuous values"):
        tdlab.load("CartPole-v1", observe=lambda seen: seen[2])
    problem = tdlab.load(Pictured, observe=lambda seen: seen["image"][0])
    assert problem.observe({"image": np.full((4, 4), 9)}).startswith("spare")


def test_evaluate_plays_few_episodes_where_none_ends(monkeypatch):
    monkeypatch.setattr("tdlab.learning.scoring.monte_carlo.DEFAULT_MAX_STEPS", 3)
    endless = tdlab.Simulator(
        lambda: 0, lambda state, action: (0, 1, False), observations=1, actions=1, gamma=1, compiled=False
    )
    asked = {}, {"episodes": 40}, {"horizon": 3}
    played = [tdlab.evaluate(endless, lambda state: 0, seed=0, **options) for options in asked]
    assert [len(one.returns) for one in played] == [30, 40, 1000]
