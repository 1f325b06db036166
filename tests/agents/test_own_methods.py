"""Users' methods: against the built-ins, and through each way of running them."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import tdlab
from tdlab import InputError
from tdlab.agents.exploration import epsilon_greedy
from tdlab.cli import run
from tests.agents import own_methods
from tests.agents.own_methods import Busy, FromScratch, Optimist, QSigma

RATES = {"alpha": 0.5, "epsilon": 0.1}
CLIFF = tdlab.load("cliff-walking")
SOURCE = Path(own_methods.__file__).read_text()
COMBINATIONS = [
    ("tiny", {}),
    ("tiny", {"lam": 0.8, "trace": "accumulating"}),
    ("tiny", {"n_step": 3, "double": True}),
    ("tiny", {"epsilon": None, "temperature": 0.5}),
    ("tiger", {"memory": 2, "backoff": True, "lam": 0.5}),
    ("mountain-car", {"tilings": 3, "lam": 0.5}),
]


def learned(problem, agent, **job):
    result = tdlab.train(problem, agent, **{"steps": 120, "seed": 1, "compiled": False} | job)
    values = result.weights if problem == "mountain-car" else result.q
    assert np.nanmax(np.abs(values)) > 0.1
    return values


def test_sarsa_from_scratch_is_the_built_in_on_a_thousand_seeds():
    job = {"episodes": 100, "runs": 1000, "seed": 0}
    ours, theirs = (tdlab.train(CLIFF, kind(**RATES), **job) for kind in (tdlab.Sarsa, FromScratch))
    np.testing.assert_allclose(theirs.q, ours.q, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("sigma", "kind"), [(1, tdlab.Sarsa), (0, tdlab.ExpectedSarsa)])
def test_q_sigma_reduces_to_the_built_ins(sigma, kind):
    job = {"episodes": 100, "runs": 100, "seed": 0}
    found = tdlab.train(CLIFF, QSigma(sigma=sigma, **RATES), **job)
    np.testing.assert_array_equal(found.q, tdlab.train(CLIFF, kind(**RATES), **job).q)


@pytest.mark.parametrize(("problem", "settings"), COMBINATIONS)
def test_bootstrap_and_preference_combine_as_the_built_ins_do(problem, settings):
    settings = RATES | settings
    sarsa, expected = (learned(problem, kind(**settings)) for kind in (tdlab.Sarsa, tdlab.ExpectedSarsa))
    np.testing.assert_array_equal(learned(problem, QSigma(sigma=0, **settings)), expected)
    np.testing.assert_array_equal(learned(problem, Optimist(bonus=0, **settings)), sarsa)
    assert not np.array_equal(learned(problem, Optimist(bonus=500, **settings)), sarsa)


def test_a_whole_update_is_semi_gradient_on_tiles_and_needs_no_mask_at_the_end():
    found = learned("mountain-car", FromScratch(**RATES))
    np.testing.assert_allclose(found, learned("mountain-car", tdlab.Sarsa(**RATES)), atol=1e-12)

    class Unmasked(tdlab.Agent):
        def update(self, q, step):
            error = step.reward + step.gamma * q[step.next_state].max() - q[step.state, step.action]
            q[step.state][step.action] += step.alpha * error

    settings = RATES | {"initial_q": 5}
    np.testing.assert_allclose(
        learned("tiny", Unmasked(**settings)), learned("tiny", tdlab.QLearning(**settings))
    )


@pytest.mark.parametrize("kind", [tdlab.Sarsa, QSigma, Optimist, FromScratch, Busy])
def test_plain_python_gives_the_same_numbers(kind):
    job = {"episodes": 3, "runs": 2, "seed": 0, "max_steps": 60}
    fast, slow = (tdlab.train(CLIFF, kind(**RATES), compiled=flag, **job) for flag in (True, False))
    np.testing.assert_allclose(slow.q, fast.q, rtol=1e-14)
    np.testing.assert_array_equal(slow.returns, fast.returns)
    for name, state in fast.method_state.items():
        np.testing.assert_allclose(slow.method_state[name], state, rtol=1e-14)


def test_state_of_its_own_belongs_to_each_run_and_survives_saving(tmp_path):
    agent = Busy(**RATES)
    whole = tdlab.train(CLIFF, agent, steps=600, runs=11, seed=0, max_steps=50)
    state = whole.method_state
    assert (state["stored"] == 600).all()
    assert (state["endings"] == 10 + whole.episodes).all()
    assert (state["spread"][:, 47] == 1).all()
    tdlab.train(CLIFF, agent, steps=333, runs=3, seed=0, max_steps=50).save(tmp_path / "part.tdlab")
    resumed = tdlab.resume(tmp_path / "part.tdlab", steps=600)
    np.testing.assert_array_equal(resumed.q, whole.q[:3])
    np.testing.assert_array_equal(resumed.method_state["rewards"], state["rewards"][:3])


def test_a_swept_size_gives_each_run_what_train_would():
    job = {"episodes": 20, "runs": 2, "seed": 0}
    table = tdlab.compare(CLIFF, Busy(**RATES), capacity=[2, 9], pick_by=None, **job).run_table()
    for capacity in (2, 9):
        alone = tdlab.train(CLIFF, Busy(capacity=capacity, **RATES), **job)
        np.testing.assert_allclose(table[table.capacity == capacity].overall, alone.returns.mean(axis=1))


def test_exploring_on_preferences_is_scored_exactly():
    result = tdlab.train(CLIFF, Optimist(**RATES), episodes=200, runs=2, seed=0)
    for number, score in enumerate(result.scores(exploring=True)):
        policy = epsilon_greedy(result.q[number] + 2 / np.sqrt(1 + result.visits[number]), 0.1)
        assert score == pytest.approx(tdlab.evaluate(CLIFF, policy).value)


def test_drawn_preferences_are_scored_by_playing():
    class Random(tdlab.Sarsa):
        def preference(self, value, visits, state_visits):
            return self.rng.random()

    result = tdlab.train("tiny", Random(alpha=0.1, epsilon=0), steps=50, seed=0, compiled=False)
    # The uniform policy's returns have a standard deviation under 0.5, over 100 episodes.
    assert result.scores(exploring=True)[0] == pytest.approx(1.134, abs=0.2)


def test_choosing_after_the_update_is_the_books_q_learning():
    job = {"episodes": 100, "runs": 4000, "seed": 0}
    after, before = (
        tdlab.train(CLIFF, tdlab.QLearning(choose_after_update=flag, **RATES), **job).returns.mean(axis=1)
        for flag in (True, False)
    )
    margin = 4 * after.std() / np.sqrt(len(after)) + 0.05
    assert (after.mean(), before.mean()) == pytest.approx((-80.6, -82.2), abs=margin)
    # Walking into a wall lowers that action at once, so it is never chosen twice running.
    agent = tdlab.QLearning(alpha=1, epsilon=0, gamma=1, choose_after_update=True, compiled=False)
    learner = tdlab.Learner(agent, 1, 4, seed=0)
    assert {learner.start(0), *(learner.step(-1, 0) for _ in range(3))} == {0, 1, 2, 3}


def test_it_learns_in_a_learner_and_in_a_live_environment():
    agent = QSigma(sigma=0.25, epsilon=0.2, gamma=0.9, initial_q=[[0, 0], [1, 3]])
    target, _ = tdlab.Learner(agent, 2, 2).update(0, 0, 2.0, 1, 0)
    assert target == pytest.approx(0.25 * 2.9 + 0.75 * 4.52)
    live = tdlab.load(lambda: gym.make("CliffWalking-v1"), live=True)
    found = learned(live, QSigma(sigma=1, **RATES), compiled=True)
    np.testing.assert_array_equal(found, learned(live, tdlab.Sarsa(**RATES), compiled=True))


def test_illegal_actions_take_no_part():
    seen = []

    class Looks(tdlab.Sarsa):
        def bootstrap(self, values, probabilities, action):
            seen.append((values.min(), np.mean(values), values.sum(), list(probabilities)))
            return 0.0

    agent = Looks(gamma=1, epsilon=0.2, initial_q=[[1, 9, 3]], compiled=False)
    tdlab.Learner(agent, 1, 3).update(0, 0, 0.0, 0, 0, legal={0, 2})
    assert seen == [(1, 2, 4, pytest.approx([0.1, 0, 0.9]))]


def test_settings_take_part_in_equality_labels_and_sweeps():
    assert QSigma(sigma=1) == QSigma(sigma=1.0) != QSigma()
    assert len({QSigma(), QSigma(), tdlab.Sarsa()}) == 2
    assert repr(replace(QSigma(sigma=0.25), lam=0.5)) == "QSigma(lam=0.5, sigma=0.25)"
    assert pickle.loads(pickle.dumps(QSigma(sigma=0.25))) == QSigma(sigma=0.25)
    job = {"episodes": 30, "runs": 4, "seed": 0, "pick_by": None}
    table = tdlab.compare(CLIFF, [QSigma, "sarsa"], sigma=[0, 1], **RATES, **job).table()
    assert table.agent.tolist()[:2] == ["QSigma, sigma=0", "QSigma, sigma=1"]
    assert table.final_mean[0] != table.final_mean[1] == table.final_mean[2] == table.final_mean[3]


def test_without_a_known_fixed_point_there_is_no_error_but_an_exact_score():
    class Declared(QSigma):
        converges_to = "on-policy"

    def errors(kind):
        job = {"episodes": 20, "runs": 2, "seed": 0, "checkpoints": 2}
        columns = tdlab.compare(CLIFF, kind(**RATES), **job).measured.columns
        assert not np.isnan(columns["greedy_over_time"]).any()
        return columns["error_over_time"]

    assert np.isnan(errors(QSigma)).all()
    assert (errors(Declared) > 0).all()


def decay(steps):
    return 0.5 / (1 + steps / 40)


@pytest.mark.parametrize(
    ("functions", "schedules"),
    [
        ({"alpha": decay}, {"alpha": "inverse:0.5:40steps"}),
        ({"epsilon": lambda episodes: 0.9**episodes}, {"epsilon": "exp:1:0.9:1episodes"}),
        (
            {"alpha": lambda visits: 1 / visits, "epsilon": lambda visits: min(1, 3 / visits)},
            {"alpha": "1/n", "epsilon": "3/n"},
        ),
    ],
)
def test_a_schedule_can_be_a_function(functions, schedules):
    job = {"steps": 200, "seed": 0, "compiled": len(functions) == 2}
    ours, theirs = (
        tdlab.train("tiny", tdlab.ExpectedSarsa(**RATES | one), **job) for one in (schedules, functions)
    )
    np.testing.assert_allclose(theirs.q, ours.q, atol=1e-9)
    np.testing.assert_allclose(theirs.scores(exploring=True), ours.scores(exploring=True), rtol=1e-2)
    assert "not guaranteed" in str(theirs.report())


def test_a_saved_schedule_must_be_given_again(tmp_path):
    agent, path = tdlab.Sarsa(alpha=decay, epsilon=0.1, compiled=False), tmp_path / "r.tdlab"
    tdlab.train("tiny", agent, steps=50, seed=0).save(path)
    assert "decay(steps)" in str(tdlab.Result.load(path).report())
    with pytest.raises(InputError, match="holds no code"):
        tdlab.resume(path, steps=100)
    with pytest.raises(InputError, match="give that function"):
        tdlab.resume(path, steps=100, agent=replace(agent, alpha=lambda steps: 0.1))
    whole = tdlab.train("tiny", agent, steps=100, seed=0)
    np.testing.assert_array_equal(tdlab.resume(path, steps=100, agent=agent).q, whole.q)


def test_changed_code_resumes_only_when_allowed(tmp_path):
    def scaled(scale):
        class Scaled(tdlab.Sarsa):
            def bootstrap(self, values, probabilities, action):
                return scale * values[action]

        return Scaled(**RATES, compiled=False)

    tdlab.train("tiny", scaled(0.5), steps=10).save(path := tmp_path / "r.tdlab")
    with pytest.raises(InputError, match="other code"):
        tdlab.resume(path, steps=20, agent=scaled(0.25))
    assert tdlab.resume(path, steps=20, agent=scaled(0.25), allow_changes=True).agent == scaled(0.25)


def test_a_sweep_folder_notices_a_changed_function(tmp_path):
    def sweep(scale):
        class Scaled(tdlab.Sarsa):
            def bootstrap(self, values, probabilities, action):
                return scale * values[action]

        tdlab.compare("tiny", Scaled(**RATES), steps=100, runs=2, seed=0, output=tmp_path, compiled=False)

    sweep(1)
    sweep(1)
    with pytest.raises(InputError, match="differs from this one in: settings"):
        sweep(2)


def test_the_command_line_and_another_process(tmp_path, monkeypatch, capsys):
    """The second process has no class, and the third has it again and finds its machine code cached."""
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)
    options = [
        "--alpha",
        "0.5",
        "--epsilon",
        "0.1",
        "--runs",
        "2",
        "--seed",
        "0",
        "--episodes",
        "30",
        "--json",
    ]
    assert not run(
        [
            "train",
            "cliff-walking",
            "--method",
            "mine.py:Optimist",
            "--set",
            "bonus=3",
            *options,
            "--save",
            "r.tdlab",
        ]
    )
    report = json.loads(capsys.readouterr().out)
    script = """
import tdlab
from numba.core import event
from tdlab.cli import run
assert not run(["show", "r.tdlab", "--json"])
assert not run(["export", "r.tdlab", "policy.csv"])
assert not tdlab.Result.load("r.tdlab").agent.has_code
with event.install_recorder("numba:compile") as compilations:
    assert not run("resume r.tdlab --method mine.py:Optimist --episodes 60 --save more.tdlab".split())
assert not compilations.buffer
"""
    shown = subprocess.run(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert json.JSONDecoder().raw_decode(shown)[0] == report
    whole = tdlab.train(CLIFF, Optimist(bonus=3, **RATES), episodes=60, runs=2, seed=0)
    np.testing.assert_array_equal(tdlab.Result.load("more.tdlab").q, whole.q)
    assert b"preference" not in Path("r.tdlab").read_bytes().replace(b"draws_preferences", b"")


def test_a_class_that_cannot_be_imported_reaches_other_processes():
    class Local(QSigma):
        sigma = 0.25

    job = {"episodes": 20, "runs": 4, "seed": 0}
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        there = tdlab.compare(CLIFF, Local(**RATES), executor=pool, **job).run_table()
    here = tdlab.train(CLIFF, QSigma(sigma=0.25, **RATES), **job)
    np.testing.assert_allclose(there.overall, here.returns.mean(axis=1))
