import itertools
from dataclasses import replace

import numpy as np
import pytest

import tdlab
from tdlab.problems.build_model import build_model
from tdlab.problems.observation_models import observe
from tests.exact.pomdp.extreme_pomdps import extreme_pomdp, true_scores
from tests.exact.random_pomdps import random_pomdp


def best_within(model, steps):
    """The optimum over every history of so many steps."""
    n, table, starts = model.n_states, model.outcomes, model.starts
    state, action = np.divmod(table.pair, model.n_actions)
    joint, reward = np.zeros((n, model.n_actions, model.n_observations, n)), np.zeros(model.legal.shape)
    np.add.at(
        joint, (state, action, table.observation, table.next_state), table.probability * ~table.terminated
    )
    np.add.at(reward, (state, action), table.probability * table.reward)

    def value(beliefs, left):
        q = beliefs @ reward
        if left > 1:
            following = np.tensordot(beliefs, joint, 1)
            q += model.gamma * value(following.reshape(-1, n), left - 1).reshape(following.shape[:3]).sum(
                axis=2
            )
        return q.max(axis=1)

    first = np.zeros((model.n_observations + 1, n))
    np.add.at(first, (starts.observation, starts.state), starts.probability)
    return value(first, steps).sum()


@pytest.mark.parametrize("seed", range(12))
def test_the_bounds_meet_at_the_optimum_over_all_histories(seed):
    model = random_pomdp(seed, states=5, observations=2, gamma=0.35)
    found, tail = tdlab.solve(model, memory="belief"), 2 * 0.35**9 / 0.65
    assert found.proved
    assert (found.value, found.upper_bound) == pytest.approx([best_within(model, 9)] * 2, abs=tail + 1e-5)


@pytest.mark.parametrize("name", ["tiger", "four-by-three", "sutton-maze"])
def test_both_bounds_are_true_whenever_it_is_stopped(monkeypatch, name):
    model = tdlab.load(name)
    truth, gaps = tdlab.solve(model, memory="belief", seconds=60), []
    assert truth.proved
    for ticks in (0, 20, 80):
        monkeypatch.setattr("tdlab.jit.clock.perf_counter", itertools.count().__next__)
        found = tdlab.solve(model, memory="belief", seconds=ticks)
        assert found.value <= truth.upper_bound
        assert truth.value <= found.upper_bound
        gaps.append(found.upper_bound - found.value)
    assert gaps[-1] < gaps[0]


def check_extreme(seed):
    model = extreme_pomdp(seed)
    try:
        found = tdlab.solve(model, memory="belief", seconds=0.02)
    except tdlab.InputError as error:
        assert model.gamma == 1, error  # noqa: PT017
        return
    assert found.upper_bound >= max(true_scores(model, found.policy.rows).values())[0]
    try:
        scored = tdlab.evaluate(model, found.policy, exact=True)
    except tdlab.InputError:
        return
    assert found.value - scored.error_bound <= scored.value <= found.upper_bound + scored.error_bound


def test_the_policy_earns_the_lower_bound_and_none_passes_the_upper_on_extreme_numbers(monkeypatch):
    monkeypatch.setattr("tdlab.exact.pomdp.belief.unrolling.MAX_BELIEFS", 100)
    for seed in range(30):
        check_extreme(seed)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tiger", 19.37137),
        ("t-maze", 2.125764),
        ("shuttle", 32.889725),
        ("short-corridor", -3),
        ("sutton-maze", -408 / 46),
    ],
)
def test_known_optima_are_proved_and_earned(name, value):
    found = tdlab.solve(name, memory="belief")
    assert found.proved
    assert found.value == pytest.approx(value, abs=2e-5)
    assert tdlab.evaluate(name, found.policy, exact=True).value == pytest.approx(value, abs=2e-5)


def test_the_bounds_overlap_those_of_sarsop_and_close_where_its_do(shared_pomdp):
    for line in (shared_pomdp / "BELIEF.tsv").read_text().splitlines()[1:]:
        name, (low, high) = line.split()[0], map(float, line.split()[1:])
        closes, rounding = high - low < 0.0011, 1e-5 * abs(high)
        found = tdlab.solve(
            shared_pomdp / name, memory="belief", seconds=20 if closes else 0.1, tolerance=0.001
        )
        assert found.value <= high + rounding, name
        assert found.upper_bound >= low - rounding, name
        assert found.upper_bound - found.value <= 0.001 or not closes, name


def test_illegal_actions_are_never_taken():
    columns = {"state": [0, 1, 1, 2, 2], "action": [1, 0, 1, 0, 1], "next_state": [1, 2, 0, 0, 1]}
    toll = build_model(
        name="toll", gamma=0.9, states=range(3), actions=range(2), reward=[-5, -1, -2, -3, -1], **columns
    )
    model = observe(toll, ["gate", "road", "road"])
    found = tdlab.solve(model, memory="belief")
    assert found.value == pytest.approx(tdlab.solve(toll).value)
    assert found.policy.act("gate") == 1


def test_a_model_too_large_to_split_finely_gives_the_same_answer(monkeypatch):
    monkeypatch.setattr("tdlab.exact.pomdp.belief.blocks._MERGING_WORK", 0)
    assert tdlab.solve("t-maze", memory="belief").value == pytest.approx(2.125764)


def test_full_tables_leave_the_bounds_true(monkeypatch):
    monkeypatch.setattr("tdlab.exact.pomdp.belief.tables.MAX_NUMBERS", 400)
    found = tdlab.solve("four-by-three", memory="belief", seconds=0.1)
    assert not found.proved
    assert found.value < 2.00772 < found.upper_bound


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1}, "need not end"),
        ({"memory": "beliefs"}, "'belief'"),
        ({"seconds": -1}, "seconds is"),
        ({"stochastic": True}, "leave out stochastic"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(tdlab.InputError, match=message):
        tdlab.solve("tiger", **{"memory": "belief"} | options)


def test_no_discount_at_all():
    assert tdlab.solve(replace(tdlab.load("tiger"), gamma=0.0), memory="belief").value == pytest.approx(-1)
