"""The public functions and the command, through a real child process."""

import csv
import json
import os
import random
import signal
import venv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import tdlab
from tdlab.auditor import AuditReport, assert_rule, audit, audit_folder, folder
from tdlab.auditor.isolation import child
from tdlab.cli.audit import audit as audit_command
from tdlab.errors import InputError
from tests.auditor.corpus import write
from tests.auditor.running import SEEDS, audit_here, found


def command(*arguments):
    app = typer.Typer()
    app.command()(audit_command)
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def trainer(greedy):
    def train(env, episodes=100, alpha=0.5, gamma=0.9):
        q = np.zeros((env.observation_space.n, env.action_space.n))

        def act(state):
            best = np.flatnonzero(q[state] == q[state].max())
            return random.choice(best if random.random() > 0.2 else range(len(q[state])))

        for _ in range(episodes):
            state, ended = env.reset()[0], False
            action = act(state)
            while not ended:
                next_state, reward, terminated, truncated, _ = env.step(action)
                next_action = act(next_state)
                future = q[next_state].max() if greedy else q[next_state, next_action]
                q[state, action] += alpha * (reward + gamma * future * (not terminated) - q[state, action])
                state, action, ended = next_state, next_action, terminated or truncated

    return train


def test_the_assertion_passes_a_closure_and_fails_one_with_its_report():
    assert assert_rule(trainer(greedy=False), strict=True, alpha=0.125).alpha == 0.125
    with pytest.raises(
        AssertionError, match=r"(?s)error greedy-target.*test_auditing.py, line \d+: q\[state"
    ):
        assert_rule(trainer(greedy=True))


LEARNER = """
import gymnasium as gym
import tdlab

class Holder:
    def __init__(self, env):
        self.env = env
        self.learner = tdlab.Learner(tdlab.AGENT, env.observation_space, env.action_space, seed=SEED)

    def train(self, episodes):
        for _ in range(episodes):
            action = self.learner.start(self.env.reset()[0])
            while action is not None:
                observation, reward, terminated, truncated, _ = self.env.step(action)
                action = self.learner.step(reward, observation, terminated, truncated)
"""
AGENTS = {"sarsa": "Sarsa", "expected-sarsa": "ExpectedSarsa", "q-learning": "QLearning"}


@pytest.mark.parametrize("lam", [0, 0.8])
@pytest.mark.parametrize("rule", AGENTS)
def test_tdlab_s_learner_passes_as_each_rule(tmp_path, rule, lam):
    agent = f"{AGENTS[rule]}(alpha=0.3, gamma=0.9, epsilon=0.2, lam={lam}, compiled=False)"
    for seed in SEEDS:
        (tmp_path / "own.py").write_text(LEARNER.replace("AGENT", agent).replace("SEED", str(seed)))
        report = audit_here(tmp_path / "own.py", rule, seed=seed)
        assert (report.rule, report.alpha, report.gamma, report.lam) == (rule, 0.3, 0.9, lam or None)
        assert found(report) == {}, str(report)
        assert {"terminal-bootstrap", "truncation-as-terminal", "wrong-step-size"} <= set(report.passed)


def test_a_learner_can_be_audited_as_it_is():
    learner = tdlab.Learner(tdlab.Sarsa(alpha=0.5, gamma=0.9), 6, 3, seed=0)
    assert not assert_rule(learner, strict=True).undecided.keys() - {"greedy-evaluation"}
    assert not learner.q.any()


def test_the_command_prints_a_report_or_json_and_exits_by_the_verdict(tmp_path):
    path = write(tmp_path, "function", "greedy-target")
    text = command(f"{path}:train")
    assert text.exit_code == 1
    assert "error greedy-target" in text.stdout
    assert "Q[state, action] += ALPHA * delta" in text.stdout
    result = command(path, "--expect", "Q_learning", "--json", "--set", "ALPHA=0.5")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["rule"], report["alpha"]) == (0, "q-learning", 0.5)


def test_a_folder_gives_a_row_for_each_student(tmp_path):
    handed_in = tmp_path / "week 4"
    for student, shape, recipe in [("a", "notebook", "sarsa"), ("=[bold]<i>", "function", "redrawn-action")]:
        (handed_in / student).mkdir(parents=True)
        write(handed_in / student, shape, recipe)
    (handed_in / "a" / "plots.py").write_text("def show(): pass")
    (handed_in / "a" / "q_learning.py").write_text("import os; os._exit(1)")
    (handed_in / "torn.ipynb").write_text('{"cells": [')
    result = command(handed_in, "--csv", tmp_path / "marks.csv", "--html", tmp_path / "class.html")
    assert result.exit_code == 1
    assert "=[bold]<i>" in result.stdout
    with (tmp_path / "marks.csv").open(newline="") as file:
        assert [(r["student"], r["verdict"], r["errors"], r["due to"]) for r in csv.DictReader(file)] == [
            ("'=[bold]<i>", "errors", "redrawn-action", ""),
            ("a", "passed everything", "", ""),
            ("torn.ipynb", "no verdict", "", "code"),
        ]
    page = (tmp_path / "class.html").read_text("utf-8")
    assert "Q[state, action] += ALPHA * delta" in page
    assert "&lt;i&gt;" in page
    assert "<i>" not in page
    with pytest.raises(InputError, match="exists"):
        command(handed_in, "--html", tmp_path / "class.html")


def test_loose_helpers_are_no_students_and_a_baseline_does_not_stand_in(tmp_path, monkeypatch):
    files = {"one.py": "import grid", "grid.py": "", "two/sarsa.py": "", "two/q_learning.py": ""}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    baseline = AuditReport(rule="q-learning")
    monkeypatch.setattr(folder, "audit", lambda path, _: baseline if "q_" in path.name else AuditReport())
    assert [(r.student, r.source) for r in audit_folder(tmp_path)] == [
        ("one.py", "one.py"),
        ("two", "two/sarsa.py"),
    ]


def test_another_python_needs_only_numpy(tmp_path):
    venv.create(tmp_path / "course", symlinks=os.name != "nt")
    packages = next((tmp_path / "course").rglob("site-packages"))
    for installed in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / installed.name).symlink_to(installed)
    (packages / "course_tools.py").write_text("RATE = 0.25")
    path = write(tmp_path, "function", "sarsa")
    path.write_text(path.read_text() + "from course_tools import RATE as ALPHA")
    assert audit(path, python=tmp_path / "course").alpha == 0.25


def test_the_timer_on_windows_interrupts_and_does_not_kill(monkeypatch):
    monkeypatch.setattr(child, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(child, "signal", None)
    before = signal.signal(signal.SIGINT, lambda *_: rung.append(True))
    rung = []
    try:
        child._ring()
    finally:
        signal.signal(signal.SIGINT, before)
    assert rung


def test_files_beside_the_code_are_read_but_never_written(tmp_path):
    path = write(tmp_path, "inline_function", "sarsa")
    (tmp_path / "saved.txt").write_text("precious")
    reads = "import os\nassert open('saved.txt').read() == 'precious'\n"
    writes = "open(os.path.join(os.path.dirname(__file__), 'saved.txt'), 'w').write('lost')\n"
    path.write_text(reads + writes + path.read_text())
    assert audit_here(path).ok
    assert (tmp_path / "saved.txt").read_text() == "precious"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["saved.txt", "solution.py"]


@pytest.mark.parametrize(
    ("source", "limits", "says"),
    [
        ("import os\nos._exit(7)", {}, "died, with status 7"),
        ("hoard = []\nwhile True:\n    hoard.append('x' * 10**6)", {"memory_limit": 0.3}, "memory limit"),
        ("import threading\nthreading.Event().wait()", {"time_limit": 0.1}, "time limit"),
    ],
)
def test_code_past_a_limit_gives_a_report(tmp_path, source, limits, says):
    (tmp_path / "unruly.py").write_text(source)
    report = audit(tmp_path / "unruly.py", **limits)
    assert (report.exit_status, says in report.reason) == (3, True), report.reason


def test_bad_input_is_named(tmp_path):
    path = write(tmp_path, "function", "sarsa")
    (tmp_path / "old.py").write_text("x = 1\nprint 'hello'\n")
    for call, says in [
        (lambda: audit_here(tmp_path / "old.py"), r"old.py: it is not valid Python 3.*line 2"),
        (lambda: audit(tmp_path / "absent.py"), "absent.py cannot be read"),
        (lambda: audit(path, expect="td"), "expect is 'td'"),
        (lambda: audit(path, alpha=2), "alpha is 2"),
        (lambda: audit_here(path, name="trian"), r"no 'trian'.*\(train\)"),
        (lambda: audit(path, python=tmp_path / "absent"), "which is no program"),
        (lambda: audit(path, arguments={"a b": 1}), "arguments is"),
        (lambda: command(path, "--set", "mode"), "give NAME=VALUE"),
        (lambda: audit(3), "3 cannot be audited"),
        (lambda: audit(tmp_path), "is a folder"),
        (lambda: audit_folder(tmp_path, seed=-1), "seed is -1"),
    ]:
        with pytest.raises(InputError, match=says):
            call()
