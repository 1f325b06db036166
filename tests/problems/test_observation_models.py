import numpy as np
import pytest

from tdlab.errors import InputError
from tdlab.problems.builtin.mdps import cliff_walking, tiny
from tdlab.problems.grids.text_maps import from_map
from tdlab.problems.observation_models import observe


def sensed(model):
    """The chance of each observation's name in each state that can be entered."""
    table = model.outcomes
    chances = np.zeros((model.n_states, model.n_observations))
    np.add.at(chances, (table.next_state, table.observation), table.probability)
    return {
        model.states[state]: {model.observations[seen]: row[seen] / row.sum() for seen in np.flatnonzero(row)}
        for state, row in enumerate(chances)
    }


@pytest.mark.parametrize(
    "how",
    [
        lambda state: state % 2,
        {0: 0, 1: 1, 2: 0, "3": 1},
        [0, 1, 0, 1],
        np.array([0, 1, 0, 1]),
        np.eye(2)[[0, 1] * 2],
    ],
)
def test_every_form_of_map_gives_the_same_problem(how):
    model = observe(tiny(), how)
    assert model.hidden
    assert sensed(model) == {state: {state % 2: 1} for state in range(4)}
    assert model.starts.observation.tolist() == [0]


def test_noise_applies_to_the_start_too_and_leaves_the_moves_alone():
    plain = tiny(noise=0.5)
    model = observe(plain, lambda state: {"low": 0.75, "high": 0.25} if state < 2 else "high")
    assert sensed(model)[1] == pytest.approx({"low": 0.75, "high": 0.25})
    assert model.starts.probability.tolist() == [0.75, 0.25]
    for ours, theirs in zip(model.fully_observed().outcomes, plain.outcomes, strict=True):
        np.testing.assert_allclose(ours, theirs)


def test_a_dict_may_leave_out_terminal_states():
    assert sensed(observe(tiny(), {0: "a", 1: "b", 2: "b"}))[3] == {"end": 1}


def test_wall_sensors_name_the_blocked_directions():
    room = from_map("... \n ... \n .#G")
    eight, four = sensed(observe(room, "walls")), sensed(observe(room, "walls-4"))
    assert eight[0, 0] == {"N+NE+SW+W+NW": 1}
    assert eight[1, 2] == {"NE+E+SE+SW": 1}
    assert four[1, 2] == {"E": 1}
    assert four[2, 2] == {"goal": 1}
    assert observe(room, "walls").grid is room.grid


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("wall", "did you mean 'walls'"),
        ("walls", "tiny is not a grid"),
        (3, "observe is 3"),
        ([0, 1], "2 entries; give one for each of the 4 states"),
        ({0: "a", 2: "b"}, "None for state 1"),
        ({9: "a"}, "no state 9"),
        (lambda state: None, "None for state 0"),
        (lambda state: {1, 2}, "a name, a number or a tuple"),
        (lambda state: {"a": 0.5}, "state 0 add up to 0.5"),
        (lambda state: {}, "state 0 add up to 0"),
        (lambda state: {"a": "half"}, "the probability of 'a' is 'half'"),
        (np.ones((3, 1)), r"shape \(3, 1\)"),
        (np.tile([1.5, -0.5], (4, 1)), "is -0.5"),
        (np.full((4, 2), np.nan), "is nan"),
    ],
)
def test_a_bad_map_is_refused(how, message):
    with pytest.raises(InputError, match=message):
        observe(tiny(), how)


def test_a_second_map_replaces_the_first():
    twice = observe(observe(cliff_walking(), "walls"), lambda state: state // 12)
    assert twice.observations == (0, 1, 2, 3)
