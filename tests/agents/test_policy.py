import csv
import io
import json
import random

import numpy as np
import pandas as pd
import pytest

from tdlab.agents.exploration import epsilon_greedy, softmax
from tdlab.agents.features.tabular import Rows
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.tabular_policy import Policy, within_mask
from tdlab.errors import InputError
from tdlab.support.csv_writer import as_csv

Q = np.array([[1.0, 3.0, 2.0], [5.0, np.nan, 4.0], [0.0, 0.0, np.nan]])


def learned(epsilon=0.0, observations=("low", "high", "new"), actions=("wait", "order", "sell")):
    visits = np.array([[1, 2, 3], [4, 0, 0], [0, 0, 0]])
    return Policy(Rows.plain(observations, actions, ~np.isnan(Q)), epsilon_greedy(Q, epsilon), Q, visits)


def remembering():
    """Says "same" or "new" of the last two observations, and knows only how to begin with "a"."""
    histories = np.array([[2, 0], [0, 0], [0, 1], [1, 0], [1, 1]])
    rows = Rows(("a", "b"), ("first", "same", "new"), histories, np.ones((5, 3), bool))
    return Policy(rows, np.eye(3)[[0, 1, 2, 2, 1]])


def test_acts_in_the_users_own_terms():
    assert [learned().act(state) for state in ("low", "high")] == ["order", "wait"]
    policy = learned(observations=((0, 1), (1, 0), (1, 1)), actions=tuple(np.eye(3)))
    policy.act(np.array([0, 1]))[:] = 7  # the caller's own copy
    assert policy.act([0, 1]).tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="there is no observation 'lwo'"):
        learned().act("lwo")


def test_draws_follow_the_probabilities_and_the_seed_alone():
    policy, before = learned(0.3), random.getstate()

    def draws(seed):
        policy.reset(seed)
        return [policy.act("low") for _ in range(4000)]

    first = draws(None)
    assert first == draws(0) != draws(1)
    assert first.count("order") / 4000 == pytest.approx(0.8, abs=4 * (0.8 * 0.2 / 4000) ** 0.5)
    assert random.getstate() == before


def test_memory_is_kept_until_reset():
    policy = remembering()
    assert [policy.act(seen) for seen in "aabba"] == ["first", "same", "new", "same", "new"]
    policy.reset()
    assert policy.act("a") == "first"


def test_remembered_actions_and_a_blind_start():
    shape = Rows.plain(("x",), ("left", "right"))
    rows = Rows(shape.observations, shape.actions, np.array([[1], [2], [4]]), np.ones((3, 2), bool), True)
    assert rows.labels == ((None, None), ("left", "x"), ("right", "x"))
    policy = Policy(rows, np.eye(2)[[0, 1, 0]])
    assert [policy.act(seen) for seen in (None, "x", "x", "x")] == ["left", "right", "left", "right"]
    policy.reset()
    assert policy.act("x", unvisited=lambda seen: "right") == "right"
    assert policy.act("x", unvisited="raise") == "left"


def test_unvisited_rows_are_played_raised_or_handed_over():
    policy = learned()
    assert policy.unvisited.tolist() == [False, False, True]
    assert {policy.act("new") for _ in range(50)} == {"wait", "order"}
    assert policy.act("low", unvisited="raise") == "order"
    with pytest.raises(InputError, match="never acted on observation 'new'"):
        policy.act("new", unvisited="raise")
    assert [policy.act(seen, unvisited=str.upper) for seen in ("new", "odd", "low")] == [
        "NEW",
        "ODD",
        "order",
    ]
    with pytest.raises(InputError, match="unvisited is 'skip'"):
        policy.act("low", unvisited="skip")


def test_a_history_without_a_row_counts_as_unvisited():
    policy = remembering()
    with pytest.raises(InputError, match="'b' after this history"):
        policy.act("b", unvisited="raise")
    assert policy.act("b") in policy.rows.actions
    assert policy.act("b", unvisited="raise") == "same"


def test_a_mask_leaves_the_best_legal_action():
    assert learned().act("low", legal=np.array([1, 0, 1], np.int8)) == "sell"
    assert learned().act("high", legal=[False, True, False]) == "order"
    assert within_mask(epsilon_greedy(Q[0], 0.3), Q[0], Q[0] < 3) == pytest.approx([0.15, 0, 0.85])
    weights = within_mask(softmax(Q[0], 1), Q[0], Q[0] < 3)
    assert weights[2] / weights[0] == pytest.approx(np.e)
    assert learned().act("low", legal={"wait"}) == "wait"


def test_the_table_flags_unvisited_rows():
    table = learned().table()
    assert table[["observation", "action", "visited", "visits"]].to_numpy().tolist() == [
        ["low", "order", True, 6],
        ["high", "wait", True, 4],
        ["new", "wait", False, 0],
    ]
    np.testing.assert_array_equal(table[["q[wait]", "q[order]", "q[sell]"]], Q)
    assert remembering().to_csv().splitlines()[1:3] == [",a,first,1.0,0.0,0.0", "a,a,same,0.0,1.0,0.0"]


def test_csv_names_are_not_formulas():
    policy = learned(observations=("=1+1", " @cmd", -1), actions=("+A1", "-x", "a\r=b"))
    rows = list(csv.reader(io.StringIO(policy.to_csv(), newline="")))
    assert [row[:2] for row in rows[1:]] == [["'=1+1", "'-x"], ["' @cmd", "'+A1"], ["-1", "'+A1"]]
    assert "q[a\r=b]" in rows[0]


def test_json_is_strict_and_keeps_structure(tmp_path):
    policy = learned(observations=((0, True), {"at": np.array([1, 2])}, np.int64(3)))
    policy.q = np.where(Q == 4, -np.inf, Q)
    policy.export(tmp_path / "p.JSON")
    content = json.loads((tmp_path / "p.JSON").read_text(), parse_constant=pytest.fail)
    assert [row["observation"] for row in content["rows"]] == [[0, True], {"at": [1, 2]}, 3]
    assert content["rows"][1]["q"] == [5, None, "-inf"]
    assert [row["visited"] for row in content["rows"]] == [True, True, False]
    with pytest.raises(InputError, match="exists"):
        policy.export(tmp_path / "p.JSON")
    with pytest.raises(InputError, match=r"end the name with \.csv or \.json"):
        policy.export(tmp_path / "p.xlsx")


@pytest.mark.parametrize("policy", [learned(0.1), remembering()])
def test_a_saved_policy_comes_back_exactly(tmp_path, policy):
    policy.save(tmp_path / "p.tdlab")
    copy = Policy.load(tmp_path / "p.tdlab")
    assert (copy.rows.labels, copy.rows.actions) == (policy.rows.labels, policy.rows.actions)
    for name in ("probabilities", "q", "visits"):
        np.testing.assert_equal(getattr(copy, name), getattr(policy, name))


def tiled(actions=("left", "right")):
    """Has learned to go right, and only near 0."""
    coder = TileCoder((0.0,), (1.0,), 4, 8, actions)
    visits = np.zeros((len(coder), 2), np.int64)
    visits[coder.active_rows([[0.0]]), 1] = 1
    return TilePolicy(coder, visits / 1.0, visits=visits)


def test_a_tile_policy_falls_back_where_no_tile_was_visited():
    assert [tiled().act([x], unvisited=lambda _: "ask") for x in (0.0, 0.05, 0.9)] == [
        "right",
        "right",
        "ask",
    ]
    assert tiled().act([0.9]) in ("left", "right")
    with pytest.raises(InputError, match=r"never acted on observation \(0.9\)"):
        tiled().act([0.9], unvisited="raise")
    with pytest.raises(InputError, match="unvisited is 'no'"):
        tiled().act([0.0], unvisited="no")


@pytest.mark.parametrize("observation", ["far", None, {"x": 1}, [[1], [2, 3]], [1, 2], [np.nan]], ids=repr)
def test_a_tile_policy_refuses_what_is_no_point(observation):
    with pytest.raises(InputError, match="give 1 finite numbers"):
        tiled().act(observation)


def test_changing_an_action_does_not_change_the_policy():
    policy = tiled(({"push": 0}, {"push": 1}))
    policy.act([0.0])["push"] = 7
    assert policy.act([0.0]) == {"push": 1}


def test_an_action_never_taken_has_no_part_in_a_value():
    policy = Policy(Rows.plain(range(2), range(2)), np.eye(2), np.array([[-1, -np.inf], [np.nan, 2]]))
    assert policy.v.tolist() == [-1, 2]


def test_csv_is_what_pandas_would_write():
    names = ["a,b", 'say "x"', "two\nlines", None, "é"]
    columns = {"one, two": names, "x": [0.0, -0.0, np.nan, -np.inf, 1e-7], "any": [1, True, 1.0, None, "1"]}
    table = pd.DataFrame(columns | {"n": range(5), "flag": [True, False] * 2 + [True]})
    assert as_csv(table) == table.to_csv(index=False, lineterminator="\n")
    assert as_csv(table[:0]) == table[:0].to_csv(index=False, lineterminator="\n")
