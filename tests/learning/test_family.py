"""n-step, double and true online learning, and tiles, through each way of using tdlab."""

import json

import numpy as np
import pytest
from gymnasium.spaces import Box

import tdlab
from tdlab import cli

RATES = {"alpha": 0.2, "epsilon": 0.1}
MEMBERS = [
    ("cliff-walking", tdlab.Sarsa(n_step=4, **RATES), "--n-step 4"),
    ("cliff-walking", tdlab.QLearning(double=True, **RATES), "--method q-learning --double"),
    ("mountain-car", tdlab.Sarsa(n_step=4, **RATES), "--n-step 4"),
    ("mountain-car", tdlab.Sarsa(lam=0.9, trace="true-online", **RATES), "--lam 0.9 --trace true-online"),
]
members = pytest.mark.parametrize(("problem", "agent", "flags"), MEMBERS, ids=lambda part: str(part)[:20])


def table_of(result):
    return result.weights if result.problem.n_observations is None else result.q


@members
def test_saving_and_resuming_in_mid_episode_changes_no_bit(problem, agent, flags, tmp_path):
    tdlab.train(problem, agent, steps=1234, runs=5, seed=0).save(path := tmp_path / "part.tdlab")
    whole = tdlab.train(problem, agent, steps=3000, runs=5, seed=0)
    assert (table_of(tdlab.resume(path, steps=3000)) == table_of(whole)).all()


@members
def test_compare_and_the_command_make_the_runs_of_train(problem, agent, flags, tmp_path, capsys):
    budget = {"episodes": 100, "runs": 3, "seed": 0}
    result = tdlab.train(problem, agent, **budget)
    scores = tdlab.compare(problem, [agent], **budget).scores("overall")[0]
    np.testing.assert_allclose(scores, result.returns.mean(axis=1))
    options = [f"--{name}={value}" for name, value in (RATES | budget).items()]
    path = tmp_path / "result.tdlab"
    assert cli.run(["train", problem, *flags.split(), *options, "--save", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)
    assert (table_of(tdlab.Result.load(path)) == table_of(result)).all()


def test_the_defaults_learn_mountain_car():
    result = tdlab.train("mountain-car", tdlab.Sarsa(lam=0.9), runs=10, seed=0)
    assert result.scores("return").mean() > -110


def test_the_defaults_learn_cart_pole():
    result = tdlab.train("CartPole-v1", tdlab.Sarsa(lam=0.9), runs=1, seed=0)
    assert result.rollouts(10).returns.mean() > 475
    assert [pair is None for pair in result.agent.bounds] == [True, False, True, False]


@pytest.mark.parametrize(("dimensions", "tiles"), [(1, 8), (4, 8), (5, 4), (6, 3), (30, 2)])
def test_tiles_are_coarser_in_many_dimensions(dimensions, tiles):
    assert tdlab.Learner(tdlab.Sarsa(gamma=1), Box(0, 1, (dimensions,)), 2).rows.tiles == tiles


@pytest.mark.parametrize(
    ("problem", "options", "named"),
    [
        ("tiny", {"n_step": 2, "lam": 0.5}, "n-step"),
        ("tiny", {"double": True, "lam": 0.5}, "double"),
        ("tiny", {"trace": "true-online", "lam": 0.5, "alpha": "1/n"}, "visit-count"),
        ("tiny", {"tilings": 4}, "continuous"),
        ("mountain-car", {"epsilon": "10/n"}, "visit-count"),
        ("mountain-car", {"memory": 2}, "memory"),
        ("MountainCarContinuous-v0", {}, "actions are continuous"),
    ],
)
def test_what_does_not_combine_is_refused_by_name(problem, options, named):
    with pytest.raises(tdlab.InputError, match=named):
        tdlab.train(problem, tdlab.Sarsa(**options), episodes=1)
