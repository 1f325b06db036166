"""Sound methods other than the one expected, and loops left too early, beside their look-alikes."""

import pytest

from tests.auditor.running import SEEDS, audit_here

PROBED = """
import numpy as np

def train(env, episodes=300, alpha=0.1, gamma=0.9, epsilon=0.2):
    Q, twin = np.zeros((2, env.observation_space.n, env.action_space.n)).tolist()
    pick = lambda s: env.action_space.sample() if np.random.rand() < epsilon else np.argmax(Q[s])
    for _ in range(episodes):
        s, done, waiting = env.reset()[0], False, []
        a = pick(s)
        while not done:
            s2, r, terminated, truncated, _ = env.step(a)
            a2, done = pick(s2), terminated or truncated
            waiting.append((s, a, r))
            own, other = TABLES
            while len(waiting) == STEPS or (done and waiting):
                target = sum(gamma**k * step[2] for k, step in enumerate(waiting))
                target += gamma ** POWER * other[s2][a2] * (not terminated)
                x, u, _ = waiting.pop(0)
                own[x][u] += alpha * (target - own[x][u])
            s, a = s2, a2
"""
COIN = "(Q, twin) if np.random.rand() < 0.5 else (twin, Q)"


@pytest.mark.parametrize(
    ("tables", "steps", "power", "check", "says"),
    [
        ("Q, Q", "2", "len(waiting)", "wrong-rule", "a 2-step method"),
        ("Q, Q", "4", "len(waiting)", "wrong-rule", "a 4-step method"),
        (COIN, "1", "1", "wrong-rule", "double SARSA"),
        ("Q, Q", "3", "1", None, "no verdict"),
        (COIN, "1", "2", "unexplained-update", "another sound method"),
    ],
)
def test_n_step_and_double_methods_are_named_unless_faulty(tmp_path, tables, steps, power, check, says):
    path = tmp_path / "relative.py"
    path.write_text(PROBED.replace("TABLES", tables).replace("STEPS", steps).replace("POWER", power))
    for seed in SEEDS:
        report = audit_here(path, seed=seed)
        assert [finding.id for finding in report.errors] == ([check] if check else []), str(report)
        assert says in str(report)


INLINE = """
import random

alpha, gamma = 0.1, 0.9
Q = [[0.0, 0.0] for _ in range(6)]

def pick(s):
    return random.randrange(2) if random.random() < 0.4 else int(Q[s][1] >= Q[s][0])

for episode in range(300):
    s = 0
    a = pick(s)
    for t in range(99):
        s2 = max(0, s + 2 * a - 1)
        reward = 10 if s2 == 5 else -1
        BEFORE
        a2 = pick(s2)
        Q[s][a] += alpha * (reward + gamma * Q[s2][a2] - Q[s][a])
        if s2 == 5: break
        s, a = s2, a2
    AFTER
"""
LAST = "Q[s][a] += alpha * (reward - Q[s][a])"


@pytest.mark.parametrize(
    ("before", "after", "faulty"),
    [
        ("if s2 == 5: break", "", True),
        ("if done := s2 == 5: break", "", True),
        ("if done := s2 == 5: break", LAST, False),
        (f"if done := s2 == 5: {LAST}; break", "", False),
        ("if done := t == 4: break", "", False),
    ],
)
@pytest.mark.usefixtures("first_look")
def test_an_inline_loop_must_learn_from_its_last_step(tmp_path, before, after, faulty):
    path = tmp_path / "corridor.py"
    path.write_text(INLINE.replace("BEFORE", before).replace("AFTER", after))
    for seed in SEEDS:
        report = audit_here(path, seed=seed)
        assert report.rule == "sarsa", str(report)
        assert [f.message for f in report.errors] == [
            "the last step of an episode is never learned from"
        ] * faulty


OWN = """
import numpy as np

alpha, gamma = 0.2, 0.9
A, B, E = np.zeros((3, 6, 2))
pick = lambda s: np.random.randint(2) if np.random.rand() < 0.4 else np.argmax(A[s] + B[s])
for episode in range(200):
    s, path = 0, []
    a = pick(s)
    E[:] = 0
    while s != 5:
        s2 = max(0, s + 2 * a - 1)
        reward, a2 = 3 if s2 == 5 else -1 - s2 % 2, pick(s2)
        path.append((s, a, reward))
        {step}
        s, a = s2, a2
    G = 0
    for s, a, reward in path[::-1]:
        G = reward + gamma * G
        {end}
"""
TWINS = (
    "X, Y = (A, B) if np.random.rand() < 0.5 else (B, A); X[s, a] += alpha * (reward + gamma * {} - X[s, a])"
)
TWO_STEPS = (
    "if len(path) > 1: x, u, first = path[-2]; "
    "A[x, u] += alpha * (first + gamma * reward + gamma**2 * A[s2, a2] - A[x, u])"
)
SWEEP = "E[s, a] += 1; A += alpha * (reward + gamma * A[s2, a2] * (s2 != 5) - A[s, a]) * E; E *= 0.45"


@pytest.mark.parametrize(
    ("step", "end", "seen"),
    [
        ("", "A[s, a] += alpha * (G - A[s, a])", "Monte Carlo control"),
        (TWINS.format("Y[s2, X[s2].argmax()]"), "", "double Q-learning"),
        (TWO_STEPS, "", "a 2-step method"),
        (SWEEP, "", "sarsa with accumulating traces, α = 0.2, γ = 0.9, λ = 0.5"),
    ],
)
@pytest.mark.usefixtures("first_look")
def test_methods_are_named_in_an_environment_of_their_own(tmp_path, step, end, seen):
    (tmp_path / "own.py").write_text(OWN.format(step=step, end=end))
    for seed in SEEDS:
        report = audit_here(tmp_path / "own.py", seed=seed)
        assert report.seen() == seen, str(report)
        assert [finding.id for finding in report.errors] == ["wrong-rule"] * bool(report.other)


LINEAR = """
import numpy as np

def train(env, episodes=100, alpha=0.1, gamma=0.9):
    w = np.zeros(32)
    x = lambda s, a: np.eye(32)[[4 * (s % 4) + a, 16 + 4 * (s // 4) + a]].sum(0)
    for _ in range(episodes):
        s, a, done = env.reset()[0], 0, False
        while not done:
            s2, r, done, _, _ = env.step(a)
            a2 = env.action_space.sample()
            w += alpha * (r + gamma * (not done) * w @ x(s2, a2) - w @ x(s, a)) * x(s, a)
            s, a = s2, a2
"""


def test_linear_features_are_named_and_not_blamed(tmp_path):
    (tmp_path / "linear.py").write_text(LINEAR)
    report = audit_here(tmp_path / "linear.py")
    assert (report.other, report.findings, report.cause) == ("linear function approximation", [], "audit")


def test_values_of_states_alone_are_not_taken_for_sarsa(tmp_path):
    (tmp_path / "states.py").write_text("""
import numpy as np
q_grid, x, y = np.zeros((6, 6)), 1, 1
for _ in range(400):
    x2, y2 = np.clip([x, y] + np.random.randint(-1, 2, 2), 1, 4)
    q_grid[x, y] = q_grid[x, y] + 0.7 * (-1 + 0.9 * q_grid[x2, y2 - 1 : y2 + 2].mean() - q_grid[x, y])
    x, y = x2, y2
""")
    assert audit_here(tmp_path / "states.py").rule is None
