import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tdlab.errors import InputError
from tdlab.formats.loading import load
from tdlab.formats.transition_arrays import from_arrays
from tests.problems.naive import best_value, outcomes_of, same_table

# A forest that grows older or burns while one waits, and can be cut.
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0], [1, 0, 0], [1, 0, 0]]])
R = np.array([[0, 0], [0, 1], [4, 2]])
BY_TRANSITION = np.repeat(R.T[:, :, None], 3, axis=2)


def object_array(matrices):
    stack = np.empty(len(matrices), object)
    for action, matrix in enumerate(matrices):
        stack[action] = sparse.csr_matrix(matrix)
    return stack


FORMS = [
    np.asarray,
    np.ndarray.tolist,
    sparse.coo_array,
    object_array,
    lambda stack: [sparse.csc_array(matrix) for matrix in stack],
    lambda stack: tuple(sparse.lil_matrix(matrix) for matrix in stack),
]


def test_the_value_is_that_of_always_waiting():
    waiting = np.linalg.solve(np.eye(3) - 0.9 * P[0], R[:, 0])
    assert best_value(load((P, R), 0.9)) == pytest.approx(waiting[0])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(form):
    expected = from_arrays(P, R, 0.9)
    assert same_table(from_arrays(form(P), R.tolist(), 0.9), expected)
    assert same_table(from_arrays(form(P), sparse.csr_array(R), 0.9), expected)
    assert same_table(from_arrays(P, form(BY_TRANSITION), 0.9), expected)


def test_rewards_by_state_and_by_transition():
    assert outcomes_of(from_arrays(P, [5, 6, 7], 0.9), 2, 1) == {(0, 7, False): 1}
    model = from_arrays(P, np.arange(18).reshape(2, 3, 3), 0.9)
    assert outcomes_of(model, 1, 0) == {(0, 3, False): 0.1, (2, 5, False): 0.9}


def test_names_start_and_terminal_states():
    names = {"states": ["young", "grown", "old"], "actions": ["wait", "cut"]}
    for terminal in ("old", ["old"], np.array([False, False, True])):
        model = from_arrays(P, R, 0.9, start="grown", terminal=terminal, terminal_rewards=False, **names)
        assert model.start.tolist() == [0, 1, 0]
        assert outcomes_of(model, "grown", "wait") == {("young", 0, False): 0.1, ("old", 0, True): 0.9}
        assert outcomes_of(model, "old", "cut") == {("old", 0, True): 1}


def test_only_an_absorbing_state_that_pays_nothing_ends_the_episode():
    absorbing = [[[0, 1], [0, 1]]]
    assert outcomes_of(from_arrays(absorbing, [1, 0], 1), 0, 0) == {(1, 1, True): 1}
    assert from_arrays(absorbing, [1, 2], 1).continuing


def test_a_row_of_zeros_is_an_illegal_action():
    transitions, rewards = P.copy(), R.astype(float)
    transitions[1, 0], rewards[0, 1] = 0, -np.inf
    assert from_arrays(transitions, rewards, 0.9).legal.tolist() == [
        [True, False],
        [True, True],
        [True, True],
    ]


def test_minus_infinity_marks_an_illegal_pair_whatever_its_row():
    rewards = np.where([[0, 1], [0, 0], [0, 0]], -np.inf, R)
    for form in rewards, np.repeat(rewards.T[:, :, None], 3, axis=2):
        assert from_arrays(P, form, 0.9).legal.tolist() == [[True, False], [True, True], [True, True]]


def test_a_probability_that_rounds_to_just_below_zero_is_zero():
    zero = 1 - 0.9 - 0.1
    assert zero < 0
    assert best_value(from_arrays([[[zero, 1], [0, 1]]], [1, 1], 0.5)) == pytest.approx(2)
    assert best_value(load({0: {0: [(zero, 0, 5), (1, 0, 1)]}}, 0.5)) == pytest.approx(2)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.coo_array])
@pytest.mark.parametrize(("layout", "axes"), [("SAS", (1, 0, 2)), ("(S, S, A)", (1, 2, 0))])
def test_other_layouts(form, layout, axes):
    by_transition = np.arange(18.0).reshape(2, 3, 3)
    model = load((form(P.transpose(axes)), form(by_transition.transpose(axes))), 0.9, layout=layout)
    assert same_table(model, from_arrays(P, by_transition, 0.9))
    assert "were read as [state, " in model.notes[0]


def test_a_layout_that_the_shape_leaves_open_is_named():
    assert "[action, state, next state]" in from_arrays(np.full((2, 2, 2), 0.5), [0, 1], 0.9).notes[0]


def test_labelled_arrays_go_by_their_labels():
    states, actions, mixed = ["young", "grown", "old"], ["wait", "cut"], ["old", "young", "grown"]
    expected = from_arrays(P, R, 0.9, states=states, actions=actions, start=np.array([0.2, 0.8, 0]))
    wait, cut = (pd.DataFrame(matrix, states, states) for matrix in P)
    rewards, start = pd.DataFrame(R, states, actions), pd.Series([0, 0.2, 0.8], mixed)
    for given in [
        ([wait[mixed], cut.loc[mixed]], rewards.loc[mixed]),
        ({"wait": wait, "cut": cut[mixed]}, rewards[actions[::-1]]),
        ({"wait": wait.reset_index(drop=True), "cut": P[1]}, rewards.T),
        (P, rewards),
    ]:
        model = load(given, 0.9, start=start)
        assert (model.states, model.actions) == (expected.states, expected.actions)
        assert same_table(model, expected)
        assert model.start.tolist() == [0.2, 0.8, 0]
    by_state = load(([wait], pd.Series([7, 5, 6], mixed)), 0.9)
    assert same_table(by_state, from_arrays(P[:1], [5, 6, 7], 0.9, states=states))


@pytest.mark.parametrize("last_row", [[0, 1], [0, 0], [1, 0]])
def test_a_terminal_states_reward_is_paid_once_or_dropped_as_asked(last_row):
    for paid, value in (True, -0.04 + 0.9), (False, -0.04):
        model = from_arrays([[[0, 1], last_row]], [-0.04, 1], 0.9, terminal=[1], terminal_rewards=paid)
        assert best_value(model) == pytest.approx(value)


def test_sparse_input_is_never_made_dense():
    size = 300_000
    shift = sparse.csr_array((np.ones(size), (np.arange(size), np.roll(np.arange(size), -1))))
    assert len(from_arrays([shift], [shift], 0.9).outcomes.pair) == size


@pytest.mark.parametrize(
    ("transitions", "rewards", "options", "message"),
    [
        (P, R, {"gamma": None}, "no discount"),
        (P[0], R, {}, "not a stack of matrices"),
        (P[:0], R, {}, "not a stack of matrices"),
        ("P", "R", {}, "not a stack of matrices"),
        (P.transpose(1, 0, 2), R, {}, r"shape \(2, 3\) for action 0; give the shape .* layout='SAS'"),
        ([[[1, 0], [1]]], R, {}, "as an array of numbers"),
        (P, R.T, {}, r"rewards has the shape \(2, 3\); give \(3,\)"),
        (P, BY_TRANSITION[:1], {}, r"rewards has the shape \(1, 3, 3\)"),
        (P, R * np.nan, {}, "reward for state 0, action 0 is nan"),
        (P * 0.5, R, {}, "add up to 0.5"),
        ([[[0, 1], [0, 0]]], [1, 0], {}, r"terminal=\[1\]"),
        (P, R, {"terminal": [3]}, "terminal: there is no state 3"),
        (P, R, {"layout": "AAS"}, "layout is 'AAS'"),
        (P, R, {"terminal": [2]}, "terminal state 2 has the reward 4. Give terminal_rewards"),
        ([pd.DataFrame(np.eye(2), ["a", "b"], ["a", "c"])], [0, 1], {}, "there is no state 'c'"),
        (P, R, {"states": ["a", "a", "b"]}, "3 different names"),
    ],
)
def test_clear_errors(transitions, rewards, options, message):
    with pytest.raises(InputError, match=message):
        from_arrays(transitions, rewards, **{"gamma": 0.9, **options})
