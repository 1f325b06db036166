import itertools
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box

import tdlab
from tdlab.cli import run
from tests import naive
from tests.agents.methods.experience import ACTIONS, GAMMA, STATES, assert_same, experience

MATRIX = np.random.default_rng(0).normal(size=(STATES, 4)) / 2 * (np.arange(20).reshape(5, 4) % 3 > 0)
BINARY = 1.0 * (MATRIX > 0)
IN_A_BOX = {
    "space": Box(np.array([-1.0, 0]), np.array([3, 0.5]), dtype=float),
    "draw": lambda rng: rng.random(2),
}
CAR = {"episodes": 3, "runs": 2, "seed": 0}


def of_state(state):
    return [1, state / 4, -((state / 4) ** 2)]


def of_point(point):
    return 1, point[0], math.sin(10 * point[1])


def cosines(point):
    scaled = np.clip((point - [-1, 0]) / [4, 0.5], 0, 1)
    counts = np.array(list(itertools.product(range(3), repeat=2)))
    return np.cos(np.pi * counts @ scaled) / np.sqrt(np.maximum(np.hypot(*counts.T), 1))


KINDS = {
    "matrix": (MATRIX, MATRIX.__getitem__, {}),
    "function of a state": (of_state, of_state, {}),
    "function of a point": (of_point, of_point, IN_A_BOX),
    "fourier": (tdlab.Fourier(2), cosines, IN_A_BOX),
}
UPDATES = [{}, {"n_step": 3}, {"lam": 0.8, "trace": "accumulating"}, {"lam": 0.8, "trace": "true-online"}]


class Replay:
    def __init__(self, action):
        self.action = lambda *_: action


def assert_as_naive(features, x, where, update):
    agent = tdlab.Sarsa(alpha=0.1, epsilon=0.3, gamma=GAMMA, features=features, compiled=False, **update)
    learner, steps = experience(agent, 80, **where)
    twin = naive.Naive(
        features=lambda state: np.array(x(state), float),
        shape=learner.weights.shape,
        method="sarsa",
        gamma=GAMMA,
        alpha=naive.constant(0.1),
        **update,
    )
    began = True
    for step in steps:
        if began:
            twin.begin(step.state, None, Replay(step.action))
        twin.step(step.reward, step.next_state, None, step.terminated, step.ended, Replay(step.next_action))
        began = step.ended
    assert_same(learner.weights, twin.weights)
    states = [step.state for step in steps[:5]]
    values = learner.policy().action_values(states) if where else learner.q[states]
    assert_same(values, np.array(list(map(x, states))) @ twin.weights)


@pytest.mark.parametrize("update", UPDATES, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_the_weights_are_the_books(kind, update):
    assert_as_naive(*KINDS[kind], update)


@pytest.mark.parametrize("trace", ["replacing", "clearing"])
def test_only_binary_features_have_replacing_traces(trace):
    assert_as_naive(BINARY, BINARY.__getitem__, {}, {"lam": 0.8, "trace": trace})
    for features, _, where in KINDS.values():
        with pytest.raises(tdlab.InputError, match="accumulating"):
            experience(tdlab.Sarsa(gamma=1, features=features, lam=0.8, trace=trace), **where)


def test_traces_over_features_accumulate_unless_told_otherwise():
    assert tdlab.Sarsa(features=BINARY).trace == "accumulating"
    replacing = tdlab.Sarsa(features=BINARY, trace="replacing")
    assert tdlab.Sarsa(**replacing.settings()).trace == "replacing"


def test_a_tabulated_function_is_saved_as_its_table_and_resumes(tmp_path):
    agent = tdlab.Sarsa(alpha=0.05, epsilon=0.2, features=of_state, initial_q=2)
    whole = tdlab.train("tiny", agent, steps=300, seed=0, checkpoints=[0])
    np.testing.assert_allclose(whole.checkpoints.values, 2)
    np.testing.assert_allclose(tdlab.train("tiny", agent, steps=300, seed=0, compiled=False).q, whole.q)
    tdlab.train("tiny", agent, steps=100, seed=0).save(tmp_path / "part")
    np.testing.assert_array_equal(tdlab.resume(tmp_path / "part", steps=300).weights, whole.weights)

    shared = {"alpha": 0.05, "epsilon": 0.2, "steps": 300, "runs": 3, "seed": 0, "pick_by": None}
    found = tdlab.compare("tiny", "sarsa", features=[None, np.eye(4), of_state], **shared)
    table, one_hot, few = found.scores("overall")
    assert table.tolist() == one_hot.tolist() != few.tolist()


def test_a_compiled_function_is_saved_without_its_code(tmp_path):
    agent = tdlab.Sarsa(alpha=0.01, epsilon=0.1, features=of_point)
    whole = tdlab.train("mountain-car", agent, **CAR)
    np.testing.assert_allclose(
        tdlab.train("mountain-car", agent, compiled=False, **CAR).weights, whole.weights
    )
    tdlab.train("mountain-car", agent, **CAR | {"episodes": 1}).save(tmp_path / "part")
    for given, words in ((None, "holds no code"), (replace(agent, features=of_state), "unchanged")):
        with pytest.raises(tdlab.InputError, match=words):
            tdlab.resume(tmp_path / "part", problem="mountain-car", agent=given, episodes=3)
    resumed = tdlab.resume(tmp_path / "part", problem="mountain-car", agent=agent, episodes=3)
    np.testing.assert_array_equal(resumed.weights, whole.weights)
    assert run(["show", str(tmp_path / "part")]) == 0

    whole.policy().save(tmp_path / "policy")
    with pytest.raises(tdlab.InputError, match="holds no code"):
        tdlab.Policy.load(tmp_path / "policy").act([0, 0])
    values = tdlab.TilePolicy.load(tmp_path / "policy", features=of_point).action_values([[0.1, 0.02]])
    np.testing.assert_allclose(values[0], of_point([0.1, 0.02]) @ whole.weights[0])


def test_a_fourier_basis_solves_mountain_car_and_exports_whole(tmp_path):
    agent = tdlab.Sarsa(alpha=0.005, epsilon=0, lam=0.9, trace="true-online", features="fourier:3")
    result = tdlab.train("mountain-car", agent, episodes=200, runs=4, seed=0)
    assert np.median(result.lengths[:, -20:]) < 160
    result.save(tmp_path / "result")
    policy = tdlab.Result.load(tmp_path / "result").policy()
    exported, point = json.loads(policy.to_json()), np.array([-0.3, 0.01])
    scaled = (point - exported["low"]) / np.subtract(exported["high"], exported["low"])
    x = np.cos(exported["frequencies"] @ scaled) * exported["amplitudes"]
    np.testing.assert_allclose(x @ exported["weights"], result.policy().action_values([point])[0])


def later_nan(point):
    return [1.0, math.nan if point[0] == 0.25 else point[0]]


def later_longer(point):
    return np.ones(3 if point[0] == 0.25 else 2)


@pytest.mark.parametrize("features", [later_nan, later_longer])
def test_bad_features_stop_learning_with_their_line(features):
    learner = tdlab.Learner(
        tdlab.Sarsa(gamma=1, features=features, compiled=False), IN_A_BOX["space"], ACTIONS
    )
    with pytest.raises(tdlab.InputError, match=r"test_linear_features.py, line \d+"):
        learner.start([0.25, 0])


def test_compiled_features_may_be_an_array_and_are_checked_too():
    learner = tdlab.Learner(
        tdlab.Sarsa(gamma=1, alpha=0.5, features=later_longer), IN_A_BOX["space"], ACTIONS
    )
    action = learner.start([0, 0])
    learner.step(3.0, [1, 0])
    assert learner.weights[:, action].tolist() == [1.5, 1.5]
    with pytest.raises(tdlab.InputError, match=r"test_linear_features.py, line \d+"):
        learner.step(0.0, [0.25, 0])


@pytest.mark.parametrize(
    ("problem", "settings", "words"),
    [
        ("tiny", {"features": np.eye(3)}, "one for each of 4"),
        ("tiny", {"features": [[1, np.nan]] * 4}, "finite"),
        ("tiny", {"features": "fourier:3"}, "discrete"),
        ("tiny", {"features": lambda state: [1] * (1 + state)}, "array of 1 finite"),
        ("tiny", {"features": lambda state: [1 / state]}, "ZeroDivisionError at test_linear"),
        ("tiny", {"features": lambda state, action: [1]}, "one parameter"),
        ("tiny", {"features": np.eye(4), "alpha": "1/n"}, "visit-count"),
        ("tiny", {"alpha": 1.5}, "0 to 1"),
        ("mountain-car", {"features": np.eye(4)}, "give features a function"),
        ("mountain-car", {"features": "fourier:999"}, "lower the order"),
        ("mountain-car", {"features": "fourier", "tilings": 4}, "tilings"),
    ],
)
def test_what_does_not_fit_is_refused(problem, settings, words):
    with pytest.raises(tdlab.InputError, match=words):
        tdlab.train(problem, tdlab.Sarsa(epsilon=0.1, **settings), episodes=1)
