import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdlab.errors import InputError
from tdlab.exact.pomdp.histories import histories
from tdlab.problems.build_model import build_model
from tests.exact.random_pomdps import random_pomdp


def walk(model, table):
    """Visit every (state, history) one by one, checking each lookup. Gives the histories met."""
    rows, outcomes = table.rows, model.outcomes
    seen, waiting = set(), []

    def arrive(state, row, history, symbol):
        history = (*history[1:], symbol)
        row = int(table.successors[int(table.offsets[row]) + symbol])
        assert tuple(rows.histories[row]) == history
        assert (rows.legal[row] == model.legal[state]).all()
        if (state, history) not in seen:
            seen.add((state, history))
            waiting.append((state, row, history))

    for state, observation in zip(model.starts.state, model.starts.observation, strict=True):
        arrive(state, len(rows), (rows.empty,) * rows.memory, observation)
    while waiting:
        state, row, history = waiting.pop()
        for entry in np.flatnonzero((outcomes.pair // model.n_actions == state) & ~outcomes.terminated):
            symbol = rows.symbol(outcomes.observation[entry], outcomes.pair[entry] % model.n_actions)
            arrive(outcomes.next_state[entry], row, history, symbol)
    return {history for _, history in seen}


def torus(side):
    state, action = np.divmod(np.arange(side * side * 4), 4)
    next_state = (state + np.array([-side, 1, side, -1])[action]) % side**2
    return build_model(
        name="torus",
        gamma=0.9,
        states=range(side**2),
        actions=range(4),
        state=state,
        action=action,
        next_state=next_state,
    )


@given(st.integers(0, 10_000), st.integers(1, 4), st.booleans())
def test_rows_are_exactly_the_histories_that_can_occur(seed, memory, remember_actions):
    model = random_pomdp(seed)
    table = histories(model, memory, remember_actions)
    met = walk(model, table)
    if memory > 1 or remember_actions:
        assert sorted(met) == [tuple(history) for history in table.rows.histories]


@pytest.mark.parametrize("remember_actions", [False, True])
def test_overlapping_slices_give_the_right_rows(remember_actions):
    model = torus(17)
    table = histories(model, 2, remember_actions)
    assert len(walk(model, table)) == len(table.rows)
    assert len(table.successors) < 8 * len(table.rows)


def test_the_table_follows_the_transitions_of_a_large_mdp():
    table = histories(torus(300), 2)
    assert len(table.rows) == 4 * 90_000 + 1
    assert len(table.successors) < 2 * len(table.rows)


def test_legal_actions_come_from_the_last_observation():
    model = build_model(
        name="door",
        gamma=0.9,
        states=range(2),
        actions=range(2),
        observations=("shut", "open"),
        state=[0, 1, 1],
        action=[0, 0, 1],
        next_state=[1, 1, 0],
        observation=[1, 1, 0],
    )
    for memory in (1, 2):
        walk(model, histories(model, memory))
    assert histories(model).rows.legal.tolist() == [[True, False], [True, True], [True, False]]


def test_too_long_a_memory_is_refused_with_the_longest_that_fits(monkeypatch):
    monkeypatch.setattr("tdlab.exact.pomdp.histories.MAX_HISTORIES", 1000)
    model = torus(5)
    with pytest.raises(InputError, match=r"memory is 50.*1,000 histories; give memory=3 or less"):
        histories(model, 50)
    assert len(histories(model, 3).rows) <= 1000


@pytest.mark.parametrize("memory", [0, 1.5, "2", 10**9])
def test_a_bad_memory_is_refused(memory):
    with pytest.raises(InputError, match="memory is"):
        histories(torus(3), memory)


def test_memory_1_imports_no_scipy():
    code = """
import sys
from tdlab.exact.pomdp.histories import histories
from tdlab.problems.build_model import build_model
histories(build_model(name="", gamma=1, states=[0], actions=[0], state=[0], action=0, next_state=0))
sys.exit("scipy" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
