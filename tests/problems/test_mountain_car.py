import os
import subprocess
import sys

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import check_env

import tdlab
from tests import naive
from tests.kernels.twins import agent_of, assert_close


def test_it_matches_gymnasium_step_for_step():
    ours, theirs = tdlab.to_gymnasium("mountain-car"), gymnasium.make("MountainCar-v0")
    rng, endings, hit_the_wall = np.random.default_rng(0), set(), False
    for episode in range(20):
        state, _ = ours.reset(seed=episode)
        assert -0.6 <= state[0] <= -0.4
        assert state[1] == 0
        theirs.reset()
        theirs.unwrapped.state = state.copy()
        ending = [False, False]
        while not any(ending):
            action = 2 * int(state[1] >= 0) if rng.random() < episode / 15 else int(rng.integers(3))
            state, reward, *ending, _ = ours.step(action)
            assert theirs.step(action)[1:4] == (reward, *ending)
            assert tuple(state) == theirs.unwrapped.state
            hit_the_wall |= state[0] == -1.2
        endings.add(tuple(ending))
    assert hit_the_wall
    assert endings >= {(True, False), (False, True)}


def test_it_passes_gymnasiums_checks():
    check_env(tdlab.to_gymnasium("mountain-car"), skip_render_check=True)


def test_the_loop_learns_what_the_naive_one_does():
    from tdlab.problems.builtin import mountain_car as car

    rates = {"alpha": naive.constant(0.5), "temperature": naive.constant(0.5), "gamma": 0.99}
    settings = {**rates, "lam": 0.9, "trace": "true-online"}
    result = tdlab.train("mountain-car", agent_of("sarsa", **settings), episodes=3, runs=5, seed=3)
    features, legal = naive.tile_features((-1.2, -0.07), (0.6, 0.07), 8, 8), np.ones(3, bool)
    for run in (0, 4):
        twin = naive.Naive(features=features, shape=(648, 3), method="sarsa", active=8, **settings)
        stream = naive.Stream(3, run)
        for length in result.lengths[run]:
            state = -0.6 + 0.2 * stream.random(), 0.0
            twin.begin(state, legal, stream)
            for step in range(1, int(length) + 1):
                state, reward, terminated = car.step(state, twin.action)
                twin.step(reward, state, legal, terminated, step == 200, stream)
        assert_close(result.weights[run], twin.weights)


def test_a_second_start_compiles_nothing():
    code = "import tdlab; tdlab.train('mountain-car', tdlab.Sarsa(lam=0.9), episodes=1)"
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    for _ in range(2):
        log = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "data saved" not in log
    assert any("data loaded" in line and "entry" in line for line in log.splitlines())


def test_a_saved_result_still_has_its_problem(tmp_path):
    result = tdlab.train(tdlab.load("mountain-car", 0.98), tdlab.Sarsa(lam=0.9), episodes=30, seed=0)
    result.save(tmp_path / "car.tdlab")
    assert tdlab.Result.load(tmp_path / "car.tdlab").scores() == result.scores()
