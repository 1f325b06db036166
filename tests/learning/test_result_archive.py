import copy
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tdlab
from tdlab import ByVisits, Exponential, InputError, Linear, Policy, Result, Sarsa
from tdlab.learning.budget import budget_for
from tdlab.learning.engine.batch_state import state_arrays
from tdlab.learning.train import finish, untrained
from tdlab.problems.builtin import mountain_car
from tdlab.problems.live_environment import Sampled
from tdlab.support.archive import read_archive, write_archive

FIXTURES = Path(__file__).parent / "format_1"


def reloaded(result, folder):
    result.save(folder / "run.tdlab", overwrite=True)
    return Result.load(folder / "run.tdlab")


def assert_same_state(one, other):
    assert (one.agent, one.budget, one.seed) == (other.agent, other.budget, other.seed)
    np.testing.assert_equal(state_arrays(one.batch), state_arrays(other.batch))
    np.testing.assert_equal(vars(one.checkpoints), vars(other.checkpoints))


@pytest.mark.parametrize(
    ("problem", "agent", "unit"),
    [
        ("cliff-walking", Sarsa(alpha=0.5, epsilon=Exponential(0.5, 0.99, episodes=3)), "episodes"),
        ("tiger", Sarsa(alpha=0.1, epsilon=Linear(0.2, steps=900), lam=0.9, memory=2), "steps"),
        ("tiny", Sarsa(alpha=ByVisits(power=0.8), epsilon=0.1, n_step=3, initial_q=np.ones((4, 2))), "steps"),
    ],
)
def test_resuming_from_a_file_equals_an_unbroken_training(tmp_path, problem, agent, unit):
    part = tdlab.train(problem, agent, runs=3, seed=2**64 - 1, checkpoints=2, **{unit: 301})
    loaded = reloaded(part, tmp_path)
    assert_same_state(loaded, part)
    np.testing.assert_equal(loaded.problem.outcomes, part.problem.outcomes)
    assert (loaded.rows.labels, loaded.notes, repr(loaded)) == (part.rows.labels, part.notes, repr(part))

    resumed = tdlab.resume(loaded, **{unit: 1000})
    unbroken = tdlab.train(problem, agent, runs=3, seed=2**64 - 1, **{unit: 1000})
    np.testing.assert_array_equal(resumed.q, unbroken.q)
    np.testing.assert_array_equal(resumed.steps, unbroken.steps)


def test_an_interrupted_training_is_saved_and_finished(tmp_path):
    def interrupt(share):
        raise KeyboardInterrupt

    settings = {"episodes": 90, "runs": 2, "seed": 0, "checkpoints": 3}
    cliff = tdlab.load("cliff-walking")
    with pytest.raises(tdlab.Interrupted) as stopped:
        finish(
            untrained(cliff, Sarsa(alpha=0.1), budget_for(cliff, 90), 2, 0, checkpoints=3), progress=interrupt
        )
    loaded = reloaded(stopped.value.result, tmp_path)
    assert not loaded.finished
    assert loaded.problem.grid.hazards.sum() == 10
    assert_same_state(tdlab.resume(loaded), tdlab.train("cliff-walking", Sarsa(alpha=0.1), **settings))


def test_a_followed_policy_is_kept(tmp_path):
    result = tdlab.train("tiny", Sarsa(alpha=0.1), policy=[1, 0, 1, 0], episodes=5, seed=0)
    assert tdlab.resume(reloaded(result, tmp_path), episodes=50).returns.tolist() == [[2] * 50]


@pytest.mark.parametrize("environment", ["Blackjack-v1", "CartPole-v1"])
def test_a_live_problem_comes_back_as_its_description(tmp_path, environment):
    result = tdlab.train(tdlab.load(environment, live=True), Sarsa(), episodes=10, seed=0)
    loaded = reloaded(result, tmp_path)
    assert_same_state(loaded, result)
    assert type(loaded.problem) is Sampled
    assert loaded.problem.observations == result.problem.observations


@pytest.mark.parametrize("tiles", [4, 30])
def test_a_tile_policy_is_saved_and_its_export_gives_the_same_values(tmp_path, tiles):
    policy = tdlab.train("CartPole-v1", Sarsa(tiles=tiles), episodes=10, seed=0).policy(epsilon=0.1)
    points = np.random.default_rng(0).normal(0, 0.1, (20, 4))
    policy.save(tmp_path / "p")
    loaded = Policy.load(tmp_path / "p")
    assert loaded.epsilon == 0.1
    assert policy.action_values(points).any()
    np.testing.assert_array_equal(loaded.action_values(points), policy.action_values(points))

    page = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
    recipe = {}
    exec("def tile_rows" + page.split("def tile_rows")[1].split("```")[0], recipe)
    exported = json.loads(policy.to_json())
    assert exported["hashed"] == (tiles == 30)
    values = [
        np.sum([exported["weights"][row] for row in recipe["tile_rows"](exported, x)], 0) for x in points
    ]
    np.testing.assert_allclose(values, policy.action_values(points))


def test_a_process_killed_while_saving_leaves_the_earlier_file_whole(tmp_path):
    path = tmp_path / "run.tdlab"
    first = tdlab.train("tiny", Sarsa(), episodes=5, seed=0)
    first.save(path)
    with pytest.raises(InputError, match="exists"):
        first.save(path)
    program = """
import os, sys, numpy, tdlab
result = tdlab.Result.load(sys.argv[1])
def stall(file, *_, **__):
    file.write(bytes(100_000))
    print("writing", flush=True)
    sys.stdin.read()
numpy.lib.format.write_array = stall
result.save(sys.argv[1], overwrite=True)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, path], **pipes) as process:
        assert process.stdout.readline().strip() == b"writing"
        process.kill()
    assert_same_state(Result.load(path), first)


def leaves(content, trail=()):
    for key, value in content.items():
        yield from leaves(value, (*trail, key)) if isinstance(value, dict) else [(*trail, key)]


def test_no_wrong_field_gets_past_loading_to_do_harm(tmp_path):
    """Each field in turn is made wrong. The file is refused, or else it trains on within its own rows."""
    agent = Sarsa(alpha=0.1, epsilon=Linear(0.2, steps=900), lam=0.9, memory=2)
    tdlab.train("tiger", agent, steps=50, runs=2, seed=0, checkpoints=2).save(tmp_path / "sound")
    with read_archive(tmp_path / "sound", "result") as sound:
        pass
    refused = set()
    for *trail, key in leaves(sound):
        for choice in range(4):
            parent = content = copy.deepcopy(sound)
            for step in trail:
                parent = parent[step]
            if isinstance(old := parent[key], np.ndarray):
                parent[key] = (
                    old[1:],
                    *(np.full_like(old, value) for value in (True, 10**9)),
                    np.full(old.shape, -1).astype(old.dtype),
                )[choice]
            else:
                parent[key] = (None, -1, 10**13, "os")[choice]
            write_archive(tmp_path / "wrong", "result", content, overwrite=True)
            try:
                result = Result.load(tmp_path / "wrong")
            except InputError:
                refused.add(key)
            else:
                if (
                    result.agent.memory == 2
                    and not result.agent.remember_actions
                    and result.budget.steps == 50
                ):
                    assert (tdlab.resume(result, steps=60).batch.records["state"] < len(result.rows)).all()
    assert refused >= {
        "run.state",
        "run.action",
        "run.hidden_state",
        "next_state",
        "pair",
        "histories",
        "method",
    }


def test_files_of_format_1_still_load():
    result = Result.load(FIXTURES / "result.tdlab")
    assert (result.problem.name, result.agent.name, result.seed) == ("tiger", "SARSA(0.9)", 7)
    unbroken = tdlab.train("tiger", result.agent, steps=400, runs=2, seed=7, max_steps=401)
    np.testing.assert_allclose(tdlab.resume(result, steps=400).q, unbroken.q, rtol=1e-9)
    policy = Policy.load(FIXTURES / "policy.tdlab")
    np.testing.assert_array_equal(policy.q, result.q[0])
    assert policy.rows.labels == result.rows.labels


@pytest.mark.parametrize("name", ["n_step_double_tiles", "true_online_tiles"])
def test_format_1_resumes_in_the_middle_of_an_episode_whatever_the_method(name):
    result = Result.load(FIXTURES / f"{name}.tdlab")
    unbroken = tdlab.train(
        "mountain-car", result.agent, steps=70, max_steps=30, runs=2, seed=0, compiled=False
    )
    np.testing.assert_allclose(
        tdlab.resume(result, steps=70, compiled=False).weights, unbroken.weights, rtol=1e-12
    )


def test_a_changed_built_in_simulator_is_saved_as_it_is(tmp_path):
    longer = replace(tdlab.load("mountain-car"), time_limit=500)
    own = tdlab.Simulator(
        mountain_car.reset, mountain_car.step, observations=[(-2, 2), (-1, 1)], actions=3, gamma=1
    )
    for problem in (longer, own):
        result = tdlab.train(problem, steps=100, seed=0)
        result.save(tmp_path / "car.tdlab", overwrite=True)
        loaded = tdlab.Result.load(tmp_path / "car.tdlab")
        assert (loaded.problem.name, loaded.problem.time_limit) == (problem.name, problem.time_limit)
        np.testing.assert_array_equal(loaded.weights, result.weights)
