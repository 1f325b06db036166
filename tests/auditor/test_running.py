"""Code as it is handed in: it runs, or the report says truly why not."""

import sys

import pytest

from tdlab.auditor.harness import run_once
from tdlab.auditor.recording import watcher
from tests.auditor.running import audit_here, found

PICK = """
import numpy as np
def pick(row):
    return np.random.choice(np.flatnonzero((row == max(row)) | (np.random.rand() < 0.3)))
"""

TRAIN = """
def train(env, episodes=150, alpha=0.5, gamma=0.9):
    Q = np.zeros((16, 4))
    for _ in range(episodes):
        s, done = env.reset()[0], False
        a = pick(Q[s])
        while not done:
            s2, r, terminated, truncated, _ = env.step(a)
            a2 = pick(Q[s2])
            Q[s, a] += alpha * (r + gamma * Q[s2, a2] * (not terminated) - Q[s, a])
            s, a, done = s2, a2, terminated or truncated
"""
CALL = "import gymnasium\ntrain(gymnasium.make('FrozenLake-v1'))\n"
NEXT = "Q[s2, a2]"

AGENT = """
class Agent:
    def __init__(self, action_space, conf):
        self.Q, self.row = {}, np.zeros(action_space)
        self.alpha, self.gamma = conf["alpha"], conf["gamma"]
    def act(self, s):
        return pick(self.Q.setdefault(s, self.row + 1))
    def learn(self, s, a, r, s_, a_):
        future = 0 if ENDED else self.Q[s_][a_]
        self.Q[s][a] += self.alpha * (r + self.gamma * future - self.Q[s][a])
"""

MATRICES = """
def sarsa(T, R, ends, alpha=0.5, gamma=0.9):
    Q = np.zeros(R.shape)
    for _ in range(300):
        s = 0
        a = pick(Q[s])
        while s not in ends:
            s2 = np.random.choice(len(R), p=T[a][s])
            a2 = pick(Q[s2])
            Q[s, a] += alpha * (R[s, a] + gamma * Q[s2, a2] * (s2 not in ends) - Q[s, a])
            s, a = s2, a2
"""

OLD_GYM = """
from gym.envs.toy_text.discrete import DiscreteEnv
P = {s: {a: [(1, (s + a) % 7, -1, (s + a) % 7 == 6)] for a in range(4)} for s in range(16)}
train(DiscreteEnv(16, 4, P, np.eye(16)[0]))
"""


def audit(folder, source, **options):
    (folder / "work.py").write_text(PICK + source)
    return audit_here(folder / "work.py", **options)


def taking(parameters, future=NEXT):
    return TRAIN.replace("env, ", f"env, {parameters}, ", 1).replace(NEXT, future)


RUNS = {
    "unused import": "import absent.nn\nfrom absent import jit_free\n"
    + TRAIN.replace("def", "@jit_free\ndef"),
    "other make": TRAIN + "import gym\ntrain(gym.envs.make('FrozenLake-v0'))",
    "missing environment": "from lost import GridEnv\n" + TRAIN + "train(GridEnv())",
    "dropped names": TRAIN.replace("a2 = pick(Q[s2])", "a2 = int(np.array([pick(Q[s2] * np.product(1))]))"),
    "missing folder": TRAIN + "        np.save('../out/q.npy', Q)\n" + CALL,
    "bad lines": TRAIN + "        print 'done'\nNotes (to self\n",
    "stuck": "def warm_up():\n    while True: pass\nwarm_up()\n" + TRAIN,
    "named switch": taking("mode", f"({NEXT} if mode == 'sarsa' else max(Q[s2]))"),
    "unnamed switch": taking("kind", f"{{'off': max(Q[s2]), 'on': {NEXT}}}[kind]"),
    "own call": taking("choose").replace("pick", "choose") + "def main(env):\n    train(env, pick)",
    "mask by name": AGENT.replace("ENDED", "s_ == 'terminal'"),
    "mask by None": AGENT.replace("ENDED", "a_ is None"),
    "bare update": """
def choose(Q, s):
    return pick(Q[s])
def update(Q, s, a, r, s2, a2, done, alpha, gamma):
    Q[s, a] += alpha * (r + gamma * Q[s2, a2] * (not done) - Q[s, a])
""",
    "matrices": MATRICES,
    "old base class": TRAIN.replace("()[0]", "()")
    .replace("truncated, _ =", "_ =")
    .replace(" or truncated", "")
    + OLD_GYM,
    "continuous states": TRAIN.replace("env.reset()[0]", "int(env.reset()[0][0] * 50) % 16").replace(
        "a2 = ", "s2 = int(s2[0] * 50) % 16; a2 = "
    ),
    "text keys": TRAIN.replace("np.zeros((16, 4))", "{f'{s} {a}': 0.0 for s in range(16) for a in range(4)}")
    .replace("Q[s, a]", "Q[f'{s} {a}']")
    .replace(NEXT, "Q[f'{s2} {a2}']")
    .replace("Q[s])", "np.array([Q[f'{s} {b}'] for b in range(4)]))")
    .replace("Q[s2])", "np.array([Q[f'{s2} {b}'] for b in range(4)]))"),
}


@pytest.mark.parametrize("kind", RUNS)
def test_sound_code_is_got_running(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(run_once, "_IMPORTING", 0.05)
    report = audit(tmp_path, RUNS[kind], name="train" if kind == "stuck" else None)
    assert (report.rule, found(report)) == ("sarsa", {}), str(report)
    assert "terminal-bootstrap" in report.passed, str(report)


@pytest.mark.usefixtures("first_look")
def test_imports_within_a_package(tmp_path):
    inner = tmp_path / "course" / "methods"
    inner.mkdir(parents=True)
    (tmp_path / "course" / "choosing.py").write_text(PICK)
    (tmp_path / "course" / "rates.py").write_text("RATE = 0.25")
    imports = "from ..choosing import *\nfrom course.rates import RATE\n"
    (inner / "td.py").write_text(imports + TRAIN.replace("0.5", "RATE"))
    assert audit_here(inner / "td.py").alpha == 0.25


@pytest.mark.usefixtures("first_look")
def test_a_method_can_be_named_and_an_argument_set(tmp_path):
    methods = TRAIN.replace("train(", "first(self, ") + taking("weight", "max(Q[s2]) ** weight").replace(
        "train(", "second(self, "
    )
    source = "class Methods:" + methods.replace("\n", "\n    ")
    report = audit(tmp_path, source, name="Methods.second", arguments={"weight": 1, "absent": 2})
    assert report.rule == "q-learning"
    assert {"it was given weight = 1", "nothing that ran takes absent"} <= set(report.notes)


def test_a_baseline_is_not_taken_for_the_method_that_never_ran(tmp_path):
    baseline = TRAIN.replace(NEXT, "max(Q[s2])") + CALL
    report = audit(tmp_path, baseline + "raise KeyboardInterrupt\nsarsa_table = None")
    assert (report.verdict, report.cause) == ("no verdict", "audit")
    assert "is q-learning" in report.reason


@pytest.mark.parametrize(
    ("source", "says", "cause", "adapter"),
    [
        (
            "from lost import flip\n" + TRAIN.replace("not done", "not flip()"),
            "imports 'lost'",
            "library",
            False,
        ),
        ("np.no_longer_there(1)", "no_longer_there", "library", False),
        ("import keras\nkeras.Model()", "function approximation", "audit", False),
        ("1 / 0", "ZeroDivisionError: division by zero (work.py, line 5)", "code", False),
        (TRAIN.replace("a2 = pick(Q[s2])", "a2 = pick(Q[s2]) + 9") + CALL, "IndexError", "code", False),
        ("def train(env):\n    env.observation_space.lattice", "lattice", "audit", True),
        ("Q = [[0.0]]\nfor _ in range(99):\n    Q[0][0] += 0", "written to but never changed", "code", False),
        (
            "spot = np.array([[1, 2]])\nfor _ in range(30):\n    spot[0, 0] += 1",
            "learns nothing",
            "code",
            False,
        ),
        (
            "while True:\n    try: pass\n    except Exception: pass",
            "the script could not be audited",
            "audit",
            False,
        ),
    ],
)
def test_a_missing_verdict_says_whose_fault_it_is(tmp_path, monkeypatch, source, says, cause, adapter):
    monkeypatch.setitem(sys.modules, "keras", None)
    report = audit(tmp_path, source, time_limit=1 if "while True" in source else 60)
    assert (report.exit_status, report.passed, report.cause) == (3, [], cause), str(report)
    assert says in report.reason
    assert bool(report.adapter) == adapter


def test_the_audit_s_own_exception_is_not_laid_at_the_code_s_line(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "frame_variables", None)
    report = audit(tmp_path, TRAIN + CALL)
    assert report.cause == "audit"
    assert "the audit itself failed" in report.reason
    assert "line" not in report.reason


TRACES = "z *= 0.45; z[s, a] += 1; Q[s, a] += z[s, a] * alpha"


@pytest.mark.parametrize(
    ("old", "new", "errors"),
    [
        ("Q[s, a] += alpha", TRACES, {"unexplained-update", "traces-kept"}),
        ("a = pick(Q[s])", "env.step(0); a = pick(Q[s])", {"stale-state"}),
        ("a2 = pick(Q[s2])", "a2 = pick(Q[s])", {"stale-state"}),
        ("+= alpha", "+= (not terminated) * alpha", {"unexplained-update"}),
    ],
)
@pytest.mark.usefixtures("first_look")
def test_faults_that_leave_the_rule_in_place(tmp_path, old, new, errors):
    source = TRAIN.replace("    for _", "    z = Q.copy()\n    for _").replace(old, new)
    report = audit(tmp_path, source)
    assert (report.rule, {finding.id for finding in report.errors}) == ("sarsa", errors), str(report)


def test_a_first_visit_that_stores_the_reward_is_no_nonzero_start(tmp_path):
    source = """
class Agent:
    Q, alpha, gamma = {}, 0.5, 0.9
    def act(self, s):
        return pick(np.array([self.Q.get((s, a), 0) for a in range(4)]))
    def learn(self, s, a, r, s2, a2):
        if (s, a) not in self.Q:
            self.Q[s, a] = r
        else:
            self.Q[s, a] += self.alpha * (r + self.gamma * self.Q.get((s2, a2), 0) - self.Q[s, a])
"""
    assert found(audit(tmp_path, source)) == {"unexplained-update": "error", "terminal-bootstrap": "warning"}
