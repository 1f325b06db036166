"""Live runs on several cores."""

import os
import signal
import sys

import gymnasium as gym
import numpy as np
import psutil
import pytest

import tdlab
from tdlab.learning.engine.batch_state import state_arrays
from tests.experiments.cliffs import Corridor, bits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
AGENT = tdlab.Sarsa(alpha=0.5, epsilon=0.5)
LOG = []


class Where(gym.Env):
    """Pays the number of its process. In a fork, it calls `act` at step 5,000."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, parent=0, act=None):
        self.parent, self.act, self.steps = parent, act, 0

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 5000 and os.getpid() != self.parent:
            self.act()
        return 0, os.getpid(), True, False, {}


class Logging(Where):
    def step(self, action):
        LOG.append(action)
        return super().step(action)


@pytest.fixture(autouse=True)
def no_process_is_left(monkeypatch):
    monkeypatch.setattr("tdlab.support.forking._UNSAFE", ())
    before = psutil.Process().children()
    yield
    assert psutil.Process().children() == before


def test_the_bits_are_those_of_one_process():
    one, three = (
        tdlab.train(Corridor, AGENT, steps=500, runs=5, seed=0, checkpoints=2, threads=n) for n in (1, 3)
    )
    for name, array in state_arrays(one.batch).items():
        np.testing.assert_array_equal(array, state_arrays(three.batch)[name])
    np.testing.assert_array_equal(one.checkpoints.values, three.checkpoints.values)
    options = {"alpha": [0.1, 0.5], "epsilon": 0.5, "episodes": 5, "runs": 2, "seed": 0}
    sweeps = [bits(tdlab.compare(Corridor, "sarsa", threads=n, **options)) for n in (1, 3)]
    assert sweeps[0] == sweeps[1]


@pytest.mark.parametrize(("env", "processes"), [(Where, 2), (Where(), 1), (Logging, 1)])
def test_only_runs_that_leave_no_trace_go_elsewhere(env, processes):
    assert len(np.unique(tdlab.train(env, AGENT, episodes=1, runs=4, threads=2).returns)) == processes


@pytest.mark.parametrize(
    ("act", "error", "message", "least"),
    [
        (lambda: 1 / 0, tdlab.InputError, "run 1 at step 5,000, raised ZeroDivisionError at test_fork", 4999),
        (lambda: os.kill(os.getppid(), signal.SIGINT), tdlab.Interrupted, "work done", 4999),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), tdlab.InputError, "died", 0),
    ],
    ids=["an error", "Ctrl-C", "killed"],
)
def test_a_stop_anywhere_stops_all_and_keeps_the_work(act, error, message, least):
    problem = tdlab.load(Where, parent=os.getpid(), act=act)
    with pytest.raises(error, match=message) as caught:
        tdlab.train(problem, AGENT, steps=10**12, runs=2, threads=2)
    assert caught.value.result.steps[1] >= least
