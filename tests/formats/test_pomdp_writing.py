import warnings

import numpy as np
import pytest

from tdlab import solve
from tdlab.errors import InputError
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.formats.loading import load
from tdlab.formats.pomdp import read_pomdp, write_pomdp
from tdlab.problems.build_model import build_model
from tdlab.problems.model import Starts


def copy_of(model, folder):
    with warnings.catch_warnings(action="ignore"):
        write_pomdp(model, folder / "copy.pomdp")
    return read_pomdp(folder / "copy.pomdp")


def assert_same_values(model, copy):
    assert all(getattr(copy, name) == getattr(model, name) for name in ("hidden", "gamma", "time_limit"))
    assert copy.starts_unseen == model.starts_unseen
    policies = np.random.default_rng(0).dirichlet(np.ones(model.n_actions), (3, copy.n_observations + 1))
    for policy in policies:
        ours, theirs = (evaluate(m, policy[: m.n_observations]).value for m in (model, copy))
        assert theirs == pytest.approx(ours, rel=1e-9)


def small(**changes):
    columns = {
        "state": [0, 0, 1, 1],
        "action": [0, 1, 0, 1],
        "next_state": [1, 0, 1, 1],
        "reward": [1, 2, 3, 4],
    }
    return build_model(
        **{"name": "m", "gamma": 0.9, "states": range(2), "actions": range(2)} | columns | changes
    )


@pytest.mark.parametrize(
    "name",
    [
        "tiny",
        "cliff-walking",
        "FrozenLake-v1",
        "Taxi-v4",
        "sutton-maze",
        "four-by-three",
        "shuttle",
        "tiger",
        "t-maze",
    ],
)
def test_known_problems_keep_their_values(tmp_path, name):
    model = load(name, gamma=0.95)
    assert_same_values(model, copy_of(model, tmp_path))


@pytest.mark.parametrize("seed", range(10))
def test_endings_shared_next_states_and_noise_keep_their_values(tmp_path, seed):
    generator = np.random.default_rng(seed)
    pair = np.repeat(np.arange(6), 4)
    model = small(
        states=("a", "b", "end"),
        state=pair // 2,
        action=pair % 2,
        next_state=generator.integers(3, size=24),
        probability=generator.dirichlet(np.ones(4), 6).ravel(),
        reward=generator.normal(size=24),
        noise=seed % 2,
        terminated=generator.random(24) < 0.2,
        start=generator.dirichlet(np.ones(3)) if seed % 3 else 1,
    )
    assert_same_values(model, copy_of(model, tmp_path))
    assert "its mean is given" in (tmp_path / "copy.pomdp").read_text()


def test_rewards_that_go_with_the_observation_stay_apart(tmp_path):
    head = "discount: 0.5 values: reward states: 2 actions: 2 observations: 2 T: * uniform O: * : * .25 .75"
    (tmp_path / "m").write_text(f"{head} R: 0 : * : * 4 0")
    model = read_pomdp(tmp_path / "m")
    assert copy_of(model, tmp_path).outcomes.reward.tolist() == model.outcomes.reward.tolist()


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (("café", "start"), ("cafe", "sstart")),
        (((0, 1), "007"), ("s0_1", "s007")),
        (("a b", "a\n#b"), ("a_b-0", "a_b-1")),
        (("東", ""), ("s-0", "s-1")),
        ((1, 0), ("s1", "s0")),
    ],
)
def test_names_become_ones_that_the_format_holds(tmp_path, labels, names):
    assert copy_of(small(states=labels, name="two\nlines"), tmp_path).states == names


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"state": [0, 0, 1], "action": [0, 1, 0], "next_state": 1, "reward": 1},
            "state 1, action 1 is illegal",
        ),
        ({"observations": range(2), "observation": [0, 0, 1, 0]}, "state 1 depends on how it was reached"),
        (
            {"observations": range(2), "observation": 0, "start": Starts(*np.array([[1], [0], [1]]))},
            "state 0 depends on how it was reached",
        ),
    ],
)
def test_what_the_format_cannot_hold_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        write_pomdp(small(**changes), tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "difference"),
    [
        (load("t-maze"), "observes the start state"),
        (small(start=np.array([0.3, 0.7])), "observes the start state"),
        (small(time_limit=7), "time limit of 7 steps"),
        (small(), None),
        (small(state=0, action=[0, 0, 1, 1], probability=[1e-12, 1, 1, 0], terminated=True), "below 1e-10"),
        (small(observations=range(1), observation=0), None),
        (load("shuttle"), None),
        (load("tiger"), None),
    ],
)
def test_what_other_solvers_read_differently_is_said_and_written(tmp_path, recwarn, model, difference):
    write_pomdp(model, tmp_path / "m")
    assert [difference in str(warning.message) for warning in recwarn] == [True] * bool(difference)
    assert difference is None or difference in (tmp_path / "m").read_text()
    assert_same_values(model, read_pomdp(tmp_path / "m"))


def test_a_written_file_can_be_read_as_other_solvers_do(tmp_path):
    assert solve(copy_of(load("t-maze", length=1), tmp_path), memory=3).value == pytest.approx(4 * 0.9**2)
    theirs = read_pomdp(tmp_path / "copy.pomdp", first_observation=False)
    assert solve(theirs, memory=3).value == pytest.approx(4 * 0.9**3)


def test_a_file_is_replaced_only_on_request(tmp_path):
    (tmp_path / "m").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        write_pomdp(small(), tmp_path / "m")
    assert (tmp_path / "m").read_text() == "mine"
