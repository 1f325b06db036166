import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdlab import solve
from tdlab.errors import InputError
from tdlab.formats.pomdp import read_pomdp
from tdlab.formats.pomdp.wildcards import Rules
from tests.formats.mutations import mutations

MDP = "discount: 0.9\nvalues: reward\nstates: a b c\nactions: go stay\n"
POMDP = MDP + "observations: x y\n"
MOVES = "T: * uniform\n"
SIGHTS = "O: * uniform\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (tmp_path / "m.pomdp").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_pomdp(tmp_path / "m.pomdp", **options)

    return from_text


def dense(model, column="probability"):
    """(actions, states, next states, observations)"""
    table = model.outcomes
    cells = np.zeros((model.n_actions, model.n_states, model.n_states, model.n_observations))
    state, action = np.divmod(table.pair, model.n_actions)
    cells[action, state, table.next_state, table.observation] = getattr(table, column)
    return cells


@pytest.mark.parametrize(
    ("statement", "start"),
    [
        ("", [1 / 3] * 3),
        ("start: uniform", [1 / 3] * 3),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: .25 0.75 0.", [0.25, 0.75, 0]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: a c", [0.5, 0, 0.5]),
        ("start include: a 2 a", [0.5, 0, 0.5]),
        ("start exclude: 0", [0, 0.5, 0.5]),
    ],
)
def test_every_form_of_start_before_or_after_the_preamble(read, statement, start):
    for text in (f"{POMDP}{statement}\n", f"{statement}\n{POMDP}"):
        assert read(text + MOVES + SIGHTS).start == pytest.approx(start)


def test_an_mdp_starts_in_its_one_state_or_uniformly(read):
    assert read(MDP + "start: c\n" + MOVES).start.tolist() == [0, 0, 1]
    assert read(MDP + MOVES).start == pytest.approx([1 / 3] * 3)


def test_reward_rows_and_matrices_of_a_pomdp(read):
    rules = "R: * : * : * : * 9  R: go : a\n1 2\n0 4\n5 6\nR: stay : b : c - 7 +3000000000"
    expected = np.full((2, 3, 3, 2), 9.0)
    expected[0, 0] = [[1, 2], [0, 4], [5, 6]]
    expected[1, 1, 2] = [-7, 3e9]
    assert (dense(read(POMDP + MOVES + SIGHTS + rules), "reward") == expected).all()


def test_reward_forms_of_an_mdp(read):
    rules = "R: go 1 2 3 4 5 6 7 8 9  R: stay : b 0 -.5 1e1  R: stay : c : a : * 2  R: stay : a : a : 3"
    rewards = dense(read(MDP + MOVES + rules), "reward").sum(axis=3)
    assert rewards.tolist() == [[[1, 2, 3], [4, 5, 6], [7, 8, 9]], [[3, 0, 0], [0, -0.5, 10], [2, 0, 0]]]


def test_costs_are_negative_rewards(read):
    model = read(MDP.replace("reward", "costs") + MOVES + "R: * : * : * 2")
    assert set(model.outcomes.reward) == {-2}


def test_reset_replaces_the_row_and_ends_nothing(read):
    model = read(MDP + "start: b T: * identity T: * : a reset R: * : * : * 1")
    assert dense(model).sum(axis=3)[0].tolist() == [[0, 1, 0], [0, 1, 0], [0, 0, 1]]
    assert model.continuing


def test_rows_near_one_are_rescaled(read):
    model = read(MDP + "T: * : * 0.333333 0.333333 0.333333")
    assert model.outcomes.probability == pytest.approx(1 / 3, abs=1e-15)


def test_only_a_state_that_absorbs_and_pays_nothing_ends_the_episode(read):
    text = MDP + "start: a T: * identity T: * : a 0 0.5 0.5 R: stay : b : b 1"
    table = read(text).outcomes
    assert (table.terminated == (table.next_state == 2)).all()
    for terminal in ("b", 1, ["1"], [np.int64(1), "c"]):
        table = read(text, terminal=terminal, terminal_rewards=False).outcomes
        assert table.terminated.all()
        assert not table.reward.any()
    assert solve(read(text, terminal="b", terminal_rewards=True)).value == pytest.approx(0.5 * 0.9)
    with pytest.raises(InputError, match="terminal state 'b' has the reward 1"):
        read(text, terminal="b")
    with pytest.raises(InputError, match="terminal has 'd'; give a state"):
        read(text, terminal=["d"])


def test_the_start_is_observed_only_on_request(read):
    text = POMDP + "start: b " + MOVES + "O: * : * 0.25 0.75 "
    assert read(text).starts.observation.tolist() == [2]
    starts = read(text, first_observation=True).starts
    assert [list(column) for column in starts] == [[0.25, 0.75], [1, 1], [0, 1]]
    with pytest.raises(InputError, match="O depends on the action"):
        read(text + "O: go : c uniform", first_observation=True)
    with pytest.raises(InputError, match="give True or False"):
        read(text, first_observation="no")


@pytest.mark.parametrize("observations", ["x y z", "a b c"])
def test_a_guess_before_any_observation_is_right_half_the_time(read, observations):
    text = f"{MDP} observations: {observations} start: .5 .5 0 T: * : * : c 1 O: * identity "
    text += "R: go : a : * : * 1 R: stay : b : * : * 1"
    assert solve(read(text)).value == pytest.approx(0.5)
    assert solve(read(text, first_observation=True)).value == pytest.approx(1)


def test_identity_for_observations(read):
    model = read(MDP + "observations: x y z " + MOVES + "O: * identity")
    assert model.hidden
    assert (model.outcomes.observation == model.outcomes.next_state).all()
    shows_state = MDP + "observations: a b c {} " + MOVES + "O: * identity"
    assert read(shows_state.format("")).hidden
    assert not read(shows_state.format(""), first_observation=True).hidden
    assert not read(shows_state.format("start: b")).hidden


def test_gamma_replaces_or_supplies_the_discount(read):
    assert read(MDP + "discount: 1 " + MOVES).gamma == 1
    assert read(MDP + MOVES, gamma=0).gamma == 0
    assert read(MDP.replace("discount: 0.9", "") + MOVES, gamma=0.5).gamma == 0.5


def test_layout_and_comments_mean_nothing(read):
    text = b"# \x81\x00\xff T: x\r\ndiscount:1 values:reward states:E a-1 actions:1#\rT:*:*:a-1 1.R:0:E:*-2"
    model = read(text)
    assert (model.states, model.outcomes.reward.tolist()) == (("E", "a-1"), [-2, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected 'states:' and 'actions:' and 'values: reward'"),
        ("<?xml version='1.0'?>", "line 1: '<' begins XML"),
        (MDP + "obersvations: x y", "line 5: 'obersvations' is not a statement"),
        (MDP + "states: 2", "line 5: this is a second 'states'"),
        (MDP + "observations: 0 1", "line 5: '0' cannot be a name"),
        (MDP + "observations: x y x", "line 5: 'x' names 2 observations"),
        (MDP + "observations: L R", "line 5: 'R' is reserved"),
        (MDP + "observations: 0", "line 5: there cannot be 0 observations"),
        ("states: 10000000000", "line 1: there cannot be 10000000000 states"),
        ("values: reward states: 9000000 actions: 9000000", "would need"),
        (MDP + "discount: 1.5", "line 5: expected a discount from 0 to 1, but found '1.5'"),
        (MDP + "discount: -0.5", "line 5: expected a discount"),
        (MDP.replace("discount: 0.9", "") + MOVES, "no 'discount:'.*give gamma"),
        (MDP + "start: uniform", "line 5: an MDP starts in one state"),
        (POMDP + "start exclude: a b c", "line 6: 'start exclude' leaves no state"),
        (POMDP + "start include: *", r"line 6: expected a state .* found '\*'"),
        (POMDP + "start: 0.5 0.4 0", "line 6: the 'start' probabilities add up to 0.9"),
        (POMDP + "start: 0.5 0.5\n" + MOVES, r"line 7: expected a probability .*3 of 3\), but found 'T'"),
        (MDP + MOVES + "start: a", "line 6: 'start' comes after"),
        (MDP + MOVES + SIGHTS, "line 6: 'O' needs observations"),
        (MDP + MOVES + "E: c", "line 6: 'E' is not a statement"),
        (MDP + "T: go : d : a 1", "line 5: expected a state .* found 'd'"),
        (MDP + "T: 2 identity", "line 5: expected an action .* found '2'"),
        (MDP + "T: go : a identity", "line 5: expected a probability .* found 'identity'"),
        (MDP + "T: go reset", "line 5: expected a probability .* found 'reset'"),
        (MDP + "T: go : a : a +1", r"line 5: expected a probability .* found '\+1'"),
        (MDP + "T: go : a : a 1.000001", "line 5: expected a probability"),
        (MDP + "T: go : a 1 0 0\n0", "line 6: '0' is one value too many"),
        (MDP + "T: go : a 1 0", "line 5: .* found the end of the file"),
        (MDP + MOVES + "T: stay : b : b 0.33", "line 6: the T .* 'stay', state 'b' add up to 0.9966"),
        (MDP + "T: go identity", "action 'stay', state 'a' add up to 0, not 1 .3 rows"),
        (MDP + MOVES + "R: go : a : a nan", "line 6: expected a number .* found 'nan'"),
        (MDP + MOVES + "R: go : a : a 1e999", "line 6: expected a number"),
        (MDP + MOVES + "R: go : a uniform", "line 6: expected a number .* found 'uniform'"),
        (POMDP + "R: go 1 2 3", "line 6: expected ':' and a state"),
        (POMDP + "O: go identity", "line 6: expected a probability .* found 'identity'"),
    ],
)
def test_errors_give_the_line_and_the_word(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_wildcards_and_identity_stay_sparse(read):
    n = 50_000
    head = f"discount: 0.9 values: reward states: {n} actions: 2 observations: {n} T: * uniform O: * uniform "
    tracemalloc.start()
    with pytest.raises(InputError, match=r"5,000,000,000 outcomes.* would need"):
        read(head)
    model = read(
        head + "T: * : * : * 0 T: * identity T: 1 : * : * 0 T: 1 : * : 7 1 O: * identity R:*:*:*:* 1"
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.outcomes.next_state.reshape(n, 2)[12].tolist() == [12, 7]
    assert peak < 1000 * 2 * n


def test_cells_of_a_table_too_large_to_number_are_told_apart():
    rules = Rules("m", (2**22,) * 4)
    rules.assign([1, 5, 5, 5], 1.0, 0)
    rules.assign([2, 5, 5, 5], 2.0, 1)
    assert rules.look_up(np.array([2, 0, 1]), *np.full((3, 3), 5))[0].tolist() == [2, 0, 1]


@settings(max_examples=200)
@given(st.data())
def test_the_last_rule_wins_as_in_a_dense_table(data):
    shape = (2, 3, 3)
    rules, table = Rules("m", shape), np.zeros(shape)
    values = st.sampled_from([0.0, 0.25, 1.0])
    for number in range(data.draw(st.integers(0, 8))):
        head = [data.draw(st.integers(-1, size - 1)) for size in shape[: data.draw(st.integers(1, 3))]]
        where = tuple(slice(None) if field < 0 else field for field in head)
        if len(head) == 3:
            table[where] = value = data.draw(values)
            rules.assign(head, value, 20 * number + 1)
        else:
            block = [data.draw(values) for _ in range(3 ** (3 - len(head)))]
            table[where] = np.reshape(block, shape[len(head) :])
            rules.assign_block(head, block, 20 * number + 1)
    row, column, value, _ = rules.probabilities(np.ones(3) / 3)
    assert np.array_equal(row * 3 + column, np.flatnonzero(table))
    assert np.array_equal(value, table[table > 0])


@pytest.mark.parametrize(
    "text",
    [
        POMDP + "start: 0.5 0.5 0\nT: go identity T: stay uniform T: go : a reset T: * : c 0 0 1\n"
        "O: * 1 0 0 1 .5 .5 O: go : a : * 0.5 R: * : a : * : x -1 R: go : b : c 1 2 R: 1 : 1 1 2 3 4 5 6",
        MDP + "start: a T: * : * : b 1 # all\nR: go : a : b : * 2 R: stay : c 1 2 3",
    ],
)
def test_a_damaged_file_is_read_or_gets_a_clear_error(read, text):
    oddities = [
        "*",
        ":",
        "-",
        "1e400",
        "9" * 5000,
        "10000000000",
        "1",
        "0",
        "é",
        "\0",
        "#",
        "start",
        "reset",
        ".",
    ]
    refused = []
    for damaged in mutations(text, oddities, 600):
        try:
            model = read(damaged)
        except InputError as error:
            refused.append(str(error))
        else:
            assert np.bincount(model.outcomes.pair, model.outcomes.probability) == pytest.approx(1)
    assert 400 < len(refused) < 600
    assert all("m.pomdp" in message for message in refused)
