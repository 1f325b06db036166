import itertools
import signal
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tdlab.errors import InputError
from tdlab.exact.evaluation.evaluate import evaluate
from tdlab.exact.judging import start_values
from tdlab.exact.pomdp import policy_search
from tdlab.exact.pomdp.histories import histories
from tdlab.exact.pomdp.policy_search import best_deterministic
from tdlab.problems.build_model import build_model
from tdlab.problems.builtin.pomdps import four_by_three, shuttle, sutton_maze, t_maze, tiger
from tdlab.problems.grids.text_maps import from_map
from tdlab.problems.observation_models import observe
from tests.exact.random_pomdps import random_pomdp


def brute_force(model, memory=1, remember_actions=False):
    rows = histories(model, memory, remember_actions).rows
    choices = np.array(list(itertools.product(*map(np.flatnonzero, rows.legal))))
    return start_values(model, rows, np.eye(model.n_actions)[choices]).max()


def assert_is_best(model, memory=1, remember_actions=False):
    best = best_deterministic(model, memory, remember_actions, seconds=60)
    assert best.proved
    assert best.upper_bound == pytest.approx(best.value, rel=2e-9)
    assert best.value == pytest.approx(brute_force(model, memory, remember_actions), abs=1e-7)
    assert best.value == pytest.approx(evaluate(model, best.policy).value)
    assert (best.policy.probabilities.max(axis=1) == 1).all()


@pytest.fixture(params=["whole search", "bounds alone"])
def any_search(request, monkeypatch):
    """Annealing solves most small problems outright, which would hide a bound that cuts too much."""
    if request.param == "bounds alone":
        monkeypatch.setattr(policy_search, "anneal", lambda *_: iter(()))
        monkeypatch.setattr(policy_search._Search, "_search_nearby", lambda *_: None)


@pytest.mark.usefixtures("any_search")
@pytest.mark.parametrize(
    ("gamma", "ending", "rewards"),
    [
        (0.0, 0.1, (-2, 3)),
        (0.9, 0.1, (-2, 3)),
        (0.999, 0, (-2, 3)),
        (1, 0.4, (-2, 3)),
        (1, 0.1, (-3, 2)),
        (1, 0.1, (-2, 0)),
        (1, 0.1, (-1, 1)),
    ],
)
@settings(max_examples=12)
@given(st.integers(0, 10_000))
def test_the_search_agrees_with_brute_force(gamma, ending, rewards, seed):
    assert_is_best(random_pomdp(seed, 7, 3, 4, gamma, ending, rewards))


@pytest.mark.usefixtures("any_search")
@settings(max_examples=12)
@given(st.integers(0, 10_000), st.sampled_from([(2, False), (3, False), (1, True), (2, True)]))
def test_the_search_agrees_with_brute_force_with_memory(seed, memory):
    model = random_pomdp(seed, observations=2)
    assume(len(histories(model, *memory).rows) <= 11)
    assert_is_best(model, *memory)


def test_illegal_actions_are_never_chosen():
    model = build_model(
        name="toll",
        gamma=0.9,
        states=range(3),
        actions=range(2),
        state=[0, 1, 1, 2, 2],
        action=[1, 0, 1, 0, 1],
        next_state=[1, 2, 0, 0, 1],
        reward=[-5, -1, -2, -3, -1],
    )
    assert_is_best(observe(model, ["gate", "road", "road"]))


def test_the_memoryless_optimum_of_sutton_maze_takes_416_steps():
    best = best_deterministic(sutton_maze())
    assert best.proved
    assert best.value * 46 == pytest.approx(-416)


@pytest.mark.parametrize(
    ("problem", "value", "per_step"), [(four_by_three, 0.416193, 0.019317), (shuttle, 18.923360, 1.062395)]
)
def test_memoryless_optima(problem, value, per_step):
    best = best_deterministic(problem())
    assert best.proved
    assert best.value == pytest.approx(value, abs=1e-6)
    assert evaluate(problem(), best.policy).reward_per_step == pytest.approx(per_step, abs=1e-6)


def test_the_best_policy_on_four_by_three_is_the_known_one():
    policy = best_deterministic(four_by_three()).policy
    actions = [policy.rows.actions[action] for action in policy.probabilities.argmax(axis=1)]
    known = {"left": "north", "right": "west", "neither": "east", "both": "north"}
    assert known.items() <= dict(zip(policy.rows.labels, actions, strict=True)).items()


def test_a_memory_that_spans_the_t_maze_matches_the_full_state():
    best = best_deterministic(t_maze(28, one_way=True), memory=30)
    assert best.proved
    assert best.value == pytest.approx(4 * 0.9**29)


def test_it_is_proved_that_no_policy_ends():
    blind = observe(from_map("........... \n .....G..... \n ..........."), lambda state: "dark")
    for memory in (1, 3):
        best = best_deterministic(blind, memory)
        assert (best.value, best.proved) == (-np.inf, True)


def test_an_endless_gain_is_found():
    best = best_deterministic(replace(shuttle(), gamma=1.0))
    assert (best.value, best.proved) == (np.inf, True)


def test_bounds_hold_when_the_search_is_cut_short(monkeypatch):
    model = tiger()
    truth = best_deterministic(model, memory=4, seconds=60)
    assert truth.proved
    bounds = []
    for ticks in (0, 300, 3_000, 10_000):
        monkeypatch.setattr("tdlab.jit.clock.perf_counter", itertools.count().__next__)
        best = best_deterministic(model, memory=4, seconds=ticks)
        assert not best.proved
        assert best.value == pytest.approx(evaluate(model, best.policy).value)
        assert best.value - 1e-9 <= truth.value <= best.upper_bound <= 200 + 1e-9
        bounds.append(best.upper_bound)
    assert bounds[-1] < bounds[0]


def test_a_longer_memory_keeps_what_a_shorter_one_found():
    model = four_by_three()
    shorter = best_deterministic(model, memory=2)
    assert best_deterministic(model, memory=4, seconds=0, shorter=shorter).value >= shorter.value - 1e-12


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_ctrl_c_stops_the_search():
    best_deterministic(tiger())
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            best_deterministic(tiger(), memory=9, seconds=30)
    finally:
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("limit", [20, 200])
def test_too_many_links_are_refused(monkeypatch, limit):
    monkeypatch.setattr("tdlab.exact.pomdp.state_memory_graph.MAX_LINKS", limit)
    with pytest.raises(InputError, match=f"memory is 3.*more than {limit} links"):
        best_deterministic(shuttle(), memory=3)


@pytest.mark.parametrize("seconds", [-1, "10", float("nan")])
def test_a_bad_budget_is_refused(seconds):
    with pytest.raises(InputError, match="seconds is"):
        best_deterministic(tiger(), seconds=seconds)


@pytest.mark.parametrize("remember_actions", [False, True])
@pytest.mark.parametrize("limit", [300, 1000, 3000])
def test_the_refusal_names_a_memory_that_fits(monkeypatch, limit, remember_actions):
    monkeypatch.setattr("tdlab.exact.pomdp.state_memory_graph.MAX_LINKS", limit)
    with pytest.raises(InputError, match="is sure to fit") as refusal:
        best_deterministic(shuttle(), 7, remember_actions)
    memory = int(str(refusal.value).partition("memory=")[2].split()[0])
    assert best_deterministic(shuttle(), memory, remember_actions, seconds=0).memory == memory
