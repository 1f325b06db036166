import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdlab.errors import InputError
from tdlab.problems.grids.text_maps import from_map
from tests.problems.naive import best_value, outcomes_of, same_table

MAP = "S.#G\n.$..\nCH.."


def test_each_kind_of_cell():
    model = from_map(MAP, rewards={"$": -0.5, "G": 10})
    assert model.n_states == 11
    assert outcomes_of(model, (0, 0), "up") == {((0, 0), -1, False): 1}
    assert outcomes_of(model, (0, 1), "right") == {((0, 1), -1, False): 1}
    assert outcomes_of(model, (0, 1), "down") == {((1, 1), -0.5, False): 1}
    assert outcomes_of(model, (1, 0), "down") == {((0, 0), -100, False): 1}
    assert outcomes_of(model, (1, 1), "down") == {((2, 1), -100, True): 1}
    assert outcomes_of(model, (1, 3), "up") == {((0, 3), 10, True): 1}
    assert best_value(model) == 6.5
    assert model.grid.states[0].tolist() == [0, 1, -1, 2]
    assert np.argwhere(model.grid.hazards).tolist() == [[2, 0], [2, 1]]


def test_a_slip_goes_to_either_side():
    model = from_map("...\n.S.\n...", slip=0.2, step_reward=0)
    expected = {((0, 1), 0, False): 0.8, ((1, 0), 0, False): 0.1, ((1, 2), 0, False): 0.1}
    assert outcomes_of(model, (1, 1), "up") == pytest.approx(expected)


def test_a_cliff_sends_back_to_the_start_distribution():
    assert outcomes_of(from_map("S.CS"), (0, 1), "right") == {
        ((0, 0), -100, False): 0.5,
        ((0, 3), -100, False): 0.5,
    }
    moved = from_map("S.C.", start={(0, 1): 0.25, (0, 3): 0.75})
    assert outcomes_of(moved, (0, 1), "right") == {((0, 1), -100, False): 0.25, ((0, 3), -100, False): 0.75}


def test_without_a_start_any_open_cell_is_one():
    assert from_map(".#.GHC").start.tolist() == [0.5, 0.5, 0, 0, 0]


def test_layout_and_case_do_not_matter():
    assert same_table(from_map("\r\n  s . #\t\r\n\r\n  . c g \r\n"), from_map("S.#\n.CG"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("S.\n\n.x", {}, "line 3: 'x' is not a kind of cell"),
        ("S..\n.G", {}, "line 2: this row has 2 cells and the first has 3"),
        (" \n", {}, "is empty"),
        ("#G", {}, "no cell to start in"),
        ("SG", {"rewards": {"G": float("inf")}}, "reward for 'G' is inf"),
        ("SG", {"rewards": {"goal": 1}}, "for each character"),
        ("S#G", {"rewards": {"#": -5}}, "no move ends in a wall"),
        ("S#G", {"start": (0, 1)}, r"no state \(0, 1\)"),
    ],
)
def test_bad_maps(text, options, message):
    with pytest.raises(InputError, match=message):
        from_map(text, **options)


@given(st.text(".#SGHCg \n\r\0é", max_size=12) | st.text(max_size=5))
def test_any_text_gives_a_sound_model_or_a_clear_error(text):
    try:
        model = from_map(text, slip=0.3)
    except InputError:
        return
    assert np.allclose(np.bincount(model.outcomes.pair, model.outcomes.probability), 1)
    assert model.n_states == len("".join(text.split()).replace("#", ""))
