import numpy as np
import pytest
from gymnasium import spaces

from tdlab.errors import InputError
from tdlab.formats.gym.spaces import action_labels, labels_of
from tdlab.problems.live_environment import Box
from tdlab.support.labels import Numbering, as_key


@pytest.mark.parametrize(
    ("space", "size"),
    [
        (spaces.Discrete(3, start=-1), 3),
        (spaces.MultiDiscrete([2, 3], start=[5, -1], dtype=np.int32), 6),
        (spaces.MultiDiscrete([[2, 1], [3, 2]]), 12),
        (spaces.MultiBinary([2, 2]), 16),
        (spaces.Box(-1, 1, (2,), np.int64), 9),
        (spaces.Tuple([spaces.Discrete(2), spaces.Tuple([spaces.MultiBinary(2)])]), 8),
        (spaces.Dict(b=spaces.Discrete(2, start=4), a=spaces.Dict(c=spaces.MultiDiscrete([3]))), 6),
    ],
)
def test_labels_are_exactly_the_values_of_the_space(space, size):
    labels = labels_of(space)
    assert len(labels) == len(set(map(as_key, labels))) == len(action_labels(space)) == size
    assert all(label in space for label in labels)
    space.seed(0)
    number = Numbering("observation", labels)
    assert {number(space.sample()) for _ in range(300)} == set(range(size))


def test_the_last_part_changes_fastest():
    assert labels_of(spaces.Tuple([spaces.Discrete(2)] * 2)) == ((0, 0), (0, 1), (1, 0), (1, 1))
    assert np.array_equal(labels_of(spaces.MultiDiscrete([2, 3])), list(np.ndindex(2, 3)))


def test_sizes_and_discrete_spaces_are_ranges():
    assert labels_of(4) == action_labels(np.int64(4)) == range(4)
    assert labels_of(spaces.Discrete(10**12, start=1)) == range(1, 10**12 + 1)


def test_a_box_keeps_its_bounds():
    assert labels_of(spaces.Box(0, np.inf, (1, 2))) == Box((0, 0), (np.inf, np.inf))


@pytest.mark.parametrize(
    ("read", "space", "message"),
    [
        (labels_of, spaces.MultiBinary(5000), "more than 2,000,000 values"),
        (labels_of, spaces.Tuple([spaces.Discrete(10**5)] * 2), "more than 2,000,000 values"),
        (labels_of, spaces.Dict(a=spaces.Box(0, 1)), "continuous part"),
        (labels_of, spaces.Text(5), "give a size"),
        (labels_of, 0, "observations is 0"),
        (action_labels, 2.5, "actions is 2.5"),
        (action_labels, spaces.Box(0, 1), "actions are continuous.*DiscretizeAction"),
    ],
)
def test_spaces_that_cannot_be_listed(read, space, message):
    with pytest.raises(InputError, match=message):
        read(space)
