"""The scripts run, cut down to a few steps of plain Python; and the book's orderings hold."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import tdlab

ROOT = Path(__file__).parents[2]
SCRIPTS = sorted((ROOT / "examples" / "gallery").glob("[a-z]*.py"))
FEWER_STEPS = {"figure_8_4": 200, "figure_10_5": 10_000}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_the_script_draws_the_picture_on_the_page(script, tmp_path, monkeypatch):
    def cut_down(verb, **limits):
        def call(*arguments, **options):
            if "steps" in options:
                options["steps"] //= FEWER_STEPS.get(script.stem, 1)
            if "episodes" in options:
                options |= {"episodes": 2, "max_steps": 2} | (
                    {"checkpoints": 2} if "checkpoints" in options else {}
                )
            return verb(*arguments, **options | limits, compiled=False)

        return call

    monkeypatch.setattr(tdlab, "train", cut_down(tdlab.train, runs=1))
    monkeypatch.setattr(tdlab, "compare", cut_down(tdlab.compare, runs=1))
    monkeypatch.setattr(tdlab, "resume", cut_down(tdlab.resume))
    monkeypatch.setattr("tdlab.learning.scoring.score_runs.ROLLOUT_EPISODES", 1)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    plt.close("all")
    [picture] = tmp_path.iterdir()
    page = (ROOT / "docs" / "teaching.md").read_text("utf-8")
    assert f"images/{picture.name}" in page
    assert f"gallery/{script.name}" in page


def assert_beats(better, worse):
    error = np.hypot(better.std(ddof=1), worse.std(ddof=1)) / np.sqrt(len(better))
    assert better.mean() - worse.mean() > 4 * error


def on_mountain_car(episodes, alphas, **settings):
    """Each run's mean return, at the best of these step sizes."""
    budget = {"episodes": episodes, "runs": 100, "seed": 0, "max_steps": 5000}
    agents = (tdlab.Sarsa(alpha=alpha, epsilon=0, **settings) for alpha in alphas)
    return max(
        (tdlab.train("mountain-car", one, **budget).returns.mean(axis=1) for one in agents), key=np.mean
    )


def test_an_intermediate_n_is_best():
    four = on_mountain_car(50, [0.8], n_step=4)
    assert_beats(four, on_mountain_car(50, [1.2, 1.4, 1.6]))
    assert_beats(four, on_mountain_car(50, [0.2, 0.3, 0.4], n_step=16))


def test_true_online_beats_accumulating_traces():
    assert_beats(
        on_mountain_car(20, [1.2], lam=0.9, trace="true-online"),
        on_mountain_car(20, [0.3, 0.4], lam=0.9, trace="accumulating"),
    )


def test_double_learning_removes_most_of_the_bias():
    agents = (
        tdlab.QLearning(alpha=0.1, epsilon=0.1, double=double, compiled=False) for double in (False, True)
    )
    results = (tdlab.train("maximisation-bias", agent, episodes=40, runs=30, seed=0) for agent in agents)
    single, double = ((result.lengths == 2).mean(axis=1) - 0.05 for result in results)
    assert_beats(single / 1.5, double)


def test_expected_sarsa_is_best_at_every_step_size():
    found = tdlab.compare(
        "cliff-walking", alpha=[0.1, 0.5, 1], epsilon=0.1, episodes=100, runs=200, seed=0, pick_by=None
    )
    assert (found.statistics("overall").mean.reshape(3, 3).argmax(axis=0) == 1).all()
